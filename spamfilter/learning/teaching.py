"""Training and forgetting as users ask for them: each call is whole, and durable on return."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice

from spamfilter.learning.lesson import Lesson, Source
from spamfilter.learning.lessons import admit, count, remove
from spamfilter.learning.rebuild import is_lopsided, rebuild, undo_rebuild
from spamfilter.progress import Progress, no_progress
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.owners import remove_owner
from spamfilter.store.reader import SHARED
from spamfilter.store.revision import revise
from spamfilter.store.store import Store

LESSONS_PER_COMMIT = 1000
# Up to this share of a model is learned on top of it. More is worth a rebuild.
TOP_UP_SHARE = 0.1


def teach(
    store: Store, owner: str, lesson: Lesson, source: Source, again: bool = False
) -> Counter[str]:
    """Learn one lesson; with `again`, even if it is known."""
    with revise(store, owner) as revision:
        tally = admit(revision, [lesson], source, again)
        entry = revision.ledger.find([lesson.identity])[lesson.identity]
        if entry.weight is None:
            tally = tally if tally["new"] else Counter(("new", entry.label))
            count(revision, [entry])
        is_due = not tally["known"] and is_lopsided(revision)
    if is_due:
        rebuild(store, owner, set_off_by=entry.id)
    return tally


def teach_many(
    store: Store,
    owner: str,
    lessons: Iterable[Lesson],
    source: Source,
    workers: int = 1,
    progress: Progress = no_progress,
) -> Counter[str]:
    """Learn a stream of lessons. If this is cut short, the next run finishes what it began."""
    lessons = iter(lessons)
    first = list(islice(lessons, 2))
    if len(first) == 1:
        return teach(store, owner, first[0], source)
    tally = enrol(store, owner, chain(first, lessons), source)
    if first:
        _settle(store, owner, workers, progress)
    return tally


def enrol(store: Store, owner: str, lessons: Iterable[Lesson], source: Source) -> Counter[str]:
    """Put lessons in the ledger, to be counted by what follows."""
    tally: Counter[str] = Counter()
    lessons = iter(lessons)
    while group := list(islice(lessons, LESSONS_PER_COMMIT)):
        with revise(store, owner) as revision:
            tally += admit(revision, group, source)
    return tally


def forget(store: Store, owner: str, choose: Callable[[Ledger], Sequence[Entry]]) -> int:
    """Remove the lessons that `choose` picks, and erase their text. Return their number."""
    if not store.reader.exists():
        return 0
    with revise(store, owner) as revision:
        entries = choose(revision.ledger)
        if entries and not (len(entries) == 1 and undo_rebuild(revision, entries[0])):
            remove(revision, entries)
            revision.restart_journal()
    store.writer.scrub()
    return len(entries)


def forget_user(store: Store, user: str) -> int:
    """Remove all that is a user's, even lessons given to the shared model. Return their number."""
    if not store.reader.exists():
        return 0
    with revise(store, SHARED) as revision:
        shared = [entry for entry in revision.ledger.entries() if entry.author == user]
        if shared:
            remove(revision, shared)
            revision.restart_journal()
        personal = remove_owner(revision.connection, user)
    store.cache.expire(user)
    store.writer.scrub()
    return len(shared) + personal


def _settle(store: Store, owner: str, workers: int, progress: Progress) -> None:
    """Count the pending lessons."""
    with revise(store, owner) as revision:
        pending = revision.ledger.pending()
        room = TOP_UP_SHARE * (revision.model["spam"] + revision.model["ham"])
        if len(pending) <= room:
            count(revision, pending)
        is_due = len(pending) > room or is_lopsided(revision)
    if is_due:
        rebuild(store, owner, workers, progress)
