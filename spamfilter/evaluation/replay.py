"""Measure by replay: each message is judged as if it had just arrived, and only then learned."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple, Protocol

from spamfilter.errors import InputError
from spamfilter.evaluation.measures import Trace
from spamfilter.filter import SpamFilter
from spamfilter.mail.identity import identity
from spamfilter.models.settling import mixed
from spamfilter.models.tuning import MIN_LESSONS
from spamfilter.results import Result
from spamfilter.settings import MODELS, Settings
from spamfilter.sources.finding import open_mail
from spamfilter.sources.items import Found, Unreadable
from spamfilter.system.parallel import Progress, no_progress
from spamfilter.system.scratch import Place, ScratchFile

Labelled = tuple[bytes, str]

# How people teach, in the scenarios.
JUNK_FOLDER = 50  # spam that a mailbox still holds
HAM_PER_UNNOTICED_SPAM = 200
SERVER_SAMPLE = 100  # of each class
JUNKED, RESCUED = 0.8, 0.5  # the shares of the two kinds of mistake that get corrected
GRACE = 150  # messages after which good mail that stays in the Inbox becomes an inferred lesson


class Corpus:
    """Distinct messages as (raw, label), kept on disk so that they can be reordered and reread.

    A repeat is left out, as scoring what has been learned would flatter the filter.
    """

    def __init__(
        self,
        mail: Iterable[tuple[Found, str]],
        on_unreadable: Callable[[Unreadable], None],
        progress: Progress = no_progress,
    ) -> None:
        self._scratch = ScratchFile()
        self._places: list[tuple[Place, str]] = []
        self.duplicates = 0
        seen: set[bytes] = set()
        for item, label in ((item, label) for found, label in mail for item in open_mail(found)):
            progress("reading", 1, None)
            if isinstance(item, Unreadable):
                on_unreadable(item)
            elif (key := identity(item.raw)) in seen:
                self.duplicates += 1
            else:
                seen.add(key)
                self._places.append((self._scratch.append(item.raw), label))
        self.sizes = Counter(label for _, label in self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[tuple[bytes, str]]:
        return ((self._scratch.read(place), label) for place, label in self._places)

    def require_both_classes(self) -> None:
        """Refuse mail on which no error could be measured."""
        if lacking := [label for label in ("spam", "ham") if not self.sizes[label]]:
            repeats = f" ({self.duplicates:,} duplicates were left out)" if self.duplicates else ""
            raise InputError(
                f"evaluating needs both spam and ham, but found no {' and no '.join(lacking)}"
                + repeats
            )

    def interleave(self) -> None:
        """Spread each class evenly through the other, keeping the order within it."""
        classes = ([p for p in self._places if p[1] == label] for label in ("spam", "ham"))
        self._places = mixed(*classes)


class Feedback(NamedTuple):
    """How the filter comes to know the labels."""

    delay: int = 0  # so many more messages are judged before a label arrives
    corrections_only: bool = False  # a label arrives only after a wrong or unsure verdict


def evaluate(
    mail: Corpus,
    settings: Settings,
    models: Sequence[str] = MODELS,
    feedback: Feedback | None = None,
    progress: Progress = no_progress,
) -> dict[str, Trace]:
    """Replay mail from an empty scratch store, and return each model's judgements."""
    feedback = feedback or Feedback()
    # One store serves every model, unless each model's own mistakes choose its lessons.
    groups = [[model] for model in models] if feedback.corrections_only else [list(models)]

    def counted() -> Iterator[Labelled]:
        for message in mail:
            yield message
            progress("replaying", 1, len(mail) * len(groups))

    traces: dict[str, Trace] = {}
    for group in groups:
        with TemporaryDirectory(prefix="spamfilter-") as folder, ExitStack() as stack:
            scratch = settings._replace(db=os.path.join(folder, "scratch.db"), user=None)
            filters = [stack.enter_context(SpamFilter(model=m, settings=scratch)) for m in group]
            judged = play(counted(), [f.classify for f in filters], filters[0].train, feedback)
            traces.update(zip(group, judged, strict=True))
    return traces


def play(
    mail: Iterable[Labelled],
    judges: Sequence[Callable[[bytes], Result]],
    train: Callable[[bytes, str], object],
    feedback: Feedback,
) -> list[Trace]:
    """Have each judge score each message, then train on it. Corrections follow the first judge."""
    rows: list[list[tuple[str, bool, Result]]] = [[] for _ in judges]
    learned: Counter[str] = Counter()
    waiting: deque[Labelled | None] = deque()
    for raw, label in mail:
        is_ready = min(learned["spam"], learned["ham"]) >= MIN_LESSONS
        results = [judge(raw) for judge in judges]
        for own, result in zip(rows, results, strict=True):
            own.append((label, is_ready, result))
        is_left_alone = feedback.corrections_only and results[0].verdict == label
        waiting.append(None if is_left_alone else (raw, label))
        if len(waiting) > feedback.delay and (lesson := waiting.popleft()):
            train(*lesson)
            learned[lesson[1]] += 1
    return [Trace.of(own) for own in rows]


def play_scenario(
    scenario: str, mail: Corpus, settings: Settings, progress: Progress = no_progress
) -> dict[str, Trace]:
    """Play one of the SCENARIOS in a scratch store, and return the judgements of each stage.

    A scenario teaches as people do: a little, late, and sometimes wrongly. The earlier half of
    each class is the past, and the later half arrives.
    """
    spam, ham = ([raw for raw, label in mail if label == each] for each in ("spam", "ham"))
    with SpamFilter(settings=settings._replace(db=":memory:", user=None)) as learner:
        return SCENARIOS[scenario](learner, spam, ham, progress)


class Trainable(Protocol):
    """An untrained filter: ours, or a peer in a benchmark."""

    def classify(self, raw: bytes) -> Result: ...
    def classify_many(self, raws: Iterable[bytes]) -> Iterable[Result]: ...
    def train_many(self, lessons: list[Labelled]) -> object: ...
    def train(
        self, raw: bytes, label: str, *, inferred: bool = False, correction: bool = False
    ) -> object: ...


def halves(mail: Sequence[bytes]) -> tuple[Sequence[bytes], Sequence[bytes]]:
    """Return one class's past, and what is to arrive."""
    return mail[: len(mail) // 2], mail[len(mail) // 2 :]


def labelled(spam: Iterable[bytes], ham: Iterable[bytes]) -> list[Labelled]:
    """Return the spam and then the ham, each with its label."""
    return [(raw, "spam") for raw in spam] + [(raw, "ham") for raw in ham]


def judged(learner: Trainable, mail: Sequence[Labelled]) -> Trace:
    """Judge mail without learning from it."""
    results = learner.classify_many(raw for raw, _ in mail)
    return Trace.of([(label, True, each) for (_, label), each in zip(mail, results, strict=True)])


def inbox(
    learner: Trainable,
    spam: Sequence[bytes],
    ham: Sequence[bytes],
    progress: Progress = no_progress,
) -> dict[str, Trace]:
    """A personal mailbox: all past ham, with a little spam unnoticed in it, and a small Junk."""
    (old_spam, spam), (old_ham, ham) = halves(spam), halves(ham)
    deleted, in_junk = old_spam[:-JUNK_FOLDER], old_spam[-JUNK_FOLDER:]
    unnoticed = Random(1).sample(deleted, min(len(deleted), len(old_ham) // HAM_PER_UNNOTICED_SPAM))
    learner.train_many(labelled(in_junk, [*old_ham, *unnoticed]))
    day_one = judged(learner, labelled(spam, ham))
    return {"day one": day_one, "lived in": deliver(learner, spam, ham, True, progress)}


def server(
    learner: Trainable,
    spam: Sequence[bytes],
    ham: Sequence[bytes],
    progress: Progress = no_progress,
) -> dict[str, Trace]:
    """A mail server: a small sample of each class, and then only its users' corrections."""
    (old_spam, spam), (old_ham, ham) = halves(spam), halves(ham)
    learner.train_many(labelled(old_spam[-SERVER_SAMPLE:], old_ham[-SERVER_SAMPLE:]))
    return {"server": deliver(learner, spam, ham, False, progress)}


SCENARIOS = {"inbox": inbox, "server": server}


def deliver(
    learner: Trainable,
    spam: Sequence[bytes],
    ham: Sequence[bytes],
    reads_mail: bool,
    progress: Progress,
) -> Trace:
    """Judge each message as it arrives, while its owner reacts."""
    arriving, chance = mixed(labelled(spam, ()), labelled((), ham)), Random(1).random
    kept: deque[tuple[int, bytes]] = deque()
    rows = []
    for now, (raw, label) in enumerate(arriving):
        rows.append((label, True, result := learner.classify(raw)))
        is_junked = result.verdict == "spam"
        if is_junked != (label == "spam"):
            if chance() < (RESCUED if is_junked else JUNKED):
                learner.train(raw, label, correction=True)
        elif label == "ham" and reads_mail:
            kept.append((now, raw))
        while kept and kept[0][0] < now - GRACE:
            learner.train(kept.popleft()[1], "ham", inferred=True)
        progress("replaying", 1, len(arriving))
    return Trace.of(rows)
