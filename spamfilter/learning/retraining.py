"""Retraining: take in the folders from the settings, drop the oldest lessons, and rebuild."""

from collections.abc import Iterator
from typing import NamedTuple

from spamfilter.learning.lessons import Lesson, read_lessons
from spamfilter.learning.roles import Source
from spamfilter.learning.senders import drop_old_replies
from spamfilter.learning.teaching import enrol
from spamfilter.learning.updating import Rebuilt, rebuild
from spamfilter.settings import RetrainSettings
from spamfilter.sources.items import Unreadable
from spamfilter.sources.labelled import find_lessons
from spamfilter.stats.conjugate import Rate
from spamfilter.store.ledger import Ledger
from spamfilter.store.reader import SHARED
from spamfilter.store.store import Store
from spamfilter.system.parallel import Progress, no_progress

# A folder's label is inferred, so that it never overrules a correction.
_FOLDERS = Source("retrain", inferred=True)


class Retraining(NamedTuple):
    """What a retraining did. The errors count scores on the wrong side of even odds."""

    spam: int
    ham: int
    taken_in: int
    dropped: int
    errors_before: Rate
    errors_after: Rate
    unreadable: tuple[Unreadable, ...] = ()

    def __str__(self) -> str:
        summary = (
            f"Retrained on {self.spam:,} spam and {self.ham:,} ham;"
            f" {self.taken_in:,} taken in, {self.dropped:,} dropped"
        )
        if self.unreadable:
            summary += f", {len(self.unreadable):,} unreadable"
        if not self.errors_after.trials:
            return f"{summary}. Too few lessons to measure the error."
        return f"{summary}. Error before: {self.errors_before}; after: {self.errors_after}."


def retrain_users(store: Store, keep: int, workers: int = 1) -> None:
    """Retrain every personal model."""
    with store.peek() as reader:
        users = reader.versions().keys() - {SHARED}
    for user in sorted(users):
        retrain(store, user, RetrainSettings(keep=keep), workers)


def retrain(
    store: Store,
    owner: str,
    settings: RetrainSettings,
    workers: int = 1,
    progress: Progress = no_progress,
) -> Retraining:
    """Retrain one owner's model."""
    with store.reading() as transaction:
        retired = Ledger(transaction, owner).retired()
    seen: set[bytes] = set()
    unreadable: list[Unreadable] = []

    def unretired() -> Iterator[Lesson]:
        folders = (("spam", settings.spam), ("ham", settings.ham))
        mail = (
            (f, label)
            for label, paths in folders
            for path in paths
            for f in find_lessons(path, label)
        )
        for lesson in read_lessons(mail, unreadable.append, workers, progress):
            seen.add(lesson.identity)
            if lesson.identity not in retired:
                yield lesson

    taken = enrol(store, {owner: _FOLDERS._replace(author=owner)}, unretired())
    if not owner:
        drop_old_replies(store)
    rebuilt = rebuild(store, owner, workers, progress, keep=settings.keep)
    # Dropped mail that still lies in a folder must not come back as the newest of all.
    still_there = seen & retired.union(entry.identity for entry in rebuilt.dropped)
    if still_there != retired:
        with store.writing() as transaction:
            Ledger(transaction, owner).set_retired(still_there)
    spam = sum(entry.label == "spam" for entry in rebuilt.after)
    return Retraining(
        spam,
        len(rebuilt.after) - spam,
        taken["new"] + taken["moved"],
        len(rebuilt.dropped),
        *_errors(rebuilt),
        tuple(unreadable),
    )


def _errors(rebuilt: Rebuilt) -> tuple[Rate, Rate]:
    """Count both models' errors on the same lessons."""
    old_scores = {entry.id: entry.score for entry in rebuilt.before}
    before = after = trials = 0
    for entry in rebuilt.after:
        if (old_score := old_scores[entry.id]) is not None and entry.score is not None:
            before += (old_score > 0) != (entry.label == "spam")
            after += (entry.score > 0) != (entry.label == "spam")
            trials += 1
    return Rate(before, trials), Rate(after, trials)
