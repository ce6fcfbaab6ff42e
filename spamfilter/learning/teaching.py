"""Training and forgetting as users ask for them: each call is whole, and durable on return."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain, islice

from spamfilter.learning.lesson import Lesson, Source, unpack_reading
from spamfilter.learning.lessons import admit, count, remove
from spamfilter.learning.rebuild import is_lopsided, rebuild, undo_rebuild
from spamfilter.learning.revising import beneath, revise
from spamfilter.models.adaptive import Adaptive
from spamfilter.progress import Progress, no_progress
from spamfilter.results import Selection
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.reader import SHARED
from spamfilter.store.revision import Revision
from spamfilter.store.store import Store
from spamfilter.store.transfer import remove_rows
from spamfilter.tokens.tokenizer import tokenize

LESSONS_PER_COMMIT = 1000
# Up to this share of a model is learned on top of it. More is worth a rebuild.
TOP_UP_SHARE = 0.1


def teach(store: Store, owner: str, lesson: Lesson, source: Source) -> Counter[str]:
    """Learn one lesson. A correction that no longer sticks is learned again."""
    with revise(store, owner) as revision:
        again = source.correction and _scores_wrong(store, revision, lesson)
        tally = admit(store, revision, [lesson], source, again)
        entry = revision.ledger.find([lesson.identity])[lesson.identity]
        if entry.weight is None:
            tally = tally if tally["new"] else Counter(("new", entry.label))
            count(store, revision, [entry])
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
            tally += admit(store, revision, group, source)
    return tally


def forget(store: Store, owner: str, choose: Callable[[Ledger], list[Entry]]) -> list[Entry]:
    """Remove the lessons that `choose` picks, and erase their text. Return them."""
    if not store.format():
        return []
    with revise(store, owner) as revision:
        entries = choose(revision.ledger)
        if entries:
            if not (len(entries) == 1 and undo_rebuild(revision, entries[0])):
                remove(revision, entries)
            revision.erase()
    store.erase()
    return entries


def forget_user(store: Store, user: str) -> int:
    """Remove all that is a user's, even lessons given to the shared model. Return their number."""
    if not store.format():
        return 0
    with revise(store, SHARED) as revision:
        shared = revision.ledger.entries(Selection(author=user))
        if shared:
            remove(revision, shared)
            revision.erase()
        personal = remove_rows(revision.transaction, user)
    store.erase()
    return len(shared) + personal


def _scores_wrong(store: Store, revision: Revision, lesson: Lesson) -> bool:
    found = Adaptive().features(tokenize([unpack_reading(lesson.reading)]))
    snapshot = store.cache.weights([*beneath(revision.owner), revision.owner], found.keys)
    return bool(Adaptive().evidence(found, snapshot).values.sum() > 0) != (lesson.label == "spam")


def _settle(store: Store, owner: str, workers: int, progress: Progress) -> None:
    """Count the pending lessons."""
    with revise(store, owner) as revision:
        pending = revision.ledger.entries(Selection(pending=True))
        room = TOP_UP_SHARE * (revision.model.spam + revision.model.ham)
        if len(pending) <= room:
            count(store, revision, pending)
        is_due = len(pending) > room or is_lopsided(revision)
    if is_due:
        rebuild(store, owner, workers, progress)
