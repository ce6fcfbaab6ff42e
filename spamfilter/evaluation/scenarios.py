"""Replay mail as people really teach a filter: a little, late, and sometimes wrongly.

The earlier half of each class is the past, and the later half arrives.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from random import Random
from typing import Protocol

from spamfilter.evaluation.measures import Trace
from spamfilter.models.mixing import mixed
from spamfilter.results import Result
from spamfilter.system.progress import Progress, no_progress

JUNK_FOLDER = 50  # spam that a mailbox still holds
HAM_PER_UNNOTICED_SPAM = 200
SERVER_SAMPLE = 100  # of each class
JUNKED, RESCUED = 0.8, 0.5  # the shares of the two kinds of mistake that get corrected
GRACE = 150  # messages after which good mail that stays in the Inbox becomes an inferred lesson


class Pupil(Protocol):
    """An untrained filter: ours, or a peer in a benchmark."""

    def classify(self, raw: bytes) -> Result: ...
    def classify_many(self, raws: Iterable[bytes]) -> Iterable[Result]: ...
    def train_many(self, lessons: list[tuple[bytes, str]]) -> object: ...
    def train(
        self, raw: bytes, label: str, *, inferred: bool = False, correction: bool = False
    ) -> object: ...


def halves(mail: Sequence[bytes]) -> tuple[Sequence[bytes], Sequence[bytes]]:
    """Return one class's past, and what is to arrive."""
    return mail[: len(mail) // 2], mail[len(mail) // 2 :]


def labelled(spam: Iterable[bytes], ham: Iterable[bytes]) -> list[tuple[bytes, str]]:
    """Return the spam and then the ham, each with its label."""
    return [(raw, "spam") for raw in spam] + [(raw, "ham") for raw in ham]


def judged(pupil: Pupil, mail: Sequence[tuple[bytes, str]]) -> Trace:
    """Judge mail without learning from it."""
    results = pupil.classify_many(raw for raw, _ in mail)
    return Trace.of([(label, True, each) for (_, label), each in zip(mail, results, strict=True)])


def inbox(
    pupil: Pupil, spam: Sequence[bytes], ham: Sequence[bytes], progress: Progress = no_progress
) -> dict[str, Trace]:
    """A personal mailbox: all past ham, with a little spam unnoticed in it, and a small Junk."""
    (old_spam, spam), (old_ham, ham) = halves(spam), halves(ham)
    deleted, in_junk = old_spam[:-JUNK_FOLDER], old_spam[-JUNK_FOLDER:]
    unnoticed = Random(1).sample(deleted, min(len(deleted), len(old_ham) // HAM_PER_UNNOTICED_SPAM))
    pupil.train_many(labelled(in_junk, [*old_ham, *unnoticed]))
    day_one = judged(pupil, labelled(spam, ham))
    return {"day one": day_one, "lived in": _live(pupil, spam, ham, True, progress)}


def server(
    pupil: Pupil, spam: Sequence[bytes], ham: Sequence[bytes], progress: Progress = no_progress
) -> dict[str, Trace]:
    """A mail server: a small sample of each class, and then only its users' corrections."""
    (old_spam, spam), (old_ham, ham) = halves(spam), halves(ham)
    pupil.train_many(labelled(old_spam[-SERVER_SAMPLE:], old_ham[-SERVER_SAMPLE:]))
    return {"server": _live(pupil, spam, ham, False, progress)}


SCENARIOS = {"inbox": inbox, "server": server}


def _live(
    pupil: Pupil, spam: Sequence[bytes], ham: Sequence[bytes], reads_mail: bool, progress: Progress
) -> Trace:
    """Judge each message as it arrives, while its owner reacts."""
    arriving, chance = mixed(labelled(spam, ()), labelled((), ham)), Random(1).random
    kept: deque[tuple[int, bytes]] = deque()
    rows = []
    for now, (raw, label) in enumerate(arriving):
        rows.append((label, True, result := pupil.classify(raw)))
        is_junked = result.verdict == "spam"
        if is_junked != (label == "spam"):
            if chance() < (RESCUED if is_junked else JUNKED):
                pupil.train(raw, label, correction=True)
        elif label == "ham" and reads_mail:
            kept.append((now, raw))
        while kept and kept[0][0] < now - GRACE:
            pupil.train(kept.popleft()[1], "ham", inferred=True)
        progress("replaying", 1, len(arriving))
    return Trace.of(rows)
