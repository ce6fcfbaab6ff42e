"""Training as users ask for them: each call is whole, and durable on return."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain, islice

from spamfilter.learning.lesson import Lesson, Source
from spamfilter.learning.lessons import admit
from spamfilter.learning.rebuild import rebuild
from spamfilter.learning.revising import revise
from spamfilter.learning.weighing import count
from spamfilter.store.ledger import READINGS_AT_ONCE
from spamfilter.store.store import Store
from spamfilter.system.progress import Progress, no_progress

# Up to this share of a model is learned on top of it. More is worth a rebuild.
TOP_UP_SHARE = 0.1


def teach(store: Store, owner: str, lesson: Lesson, source: Source) -> Counter[str]:
    """Learn one lesson."""
    with revise(store, owner) as revision:
        tally = admit(store, revision, [lesson], source)
        entries = revision.ledger.find([lesson.identity])[lesson.identity]
        if pending := [entry for entry in entries if entry.weight is None]:
            tally = tally if tally["new"] else Counter(("new", pending[-1].label))
            count(store, revision, pending)
    return tally


def teach_many(
    store: Store,
    sources: Mapping[str, Source],
    lessons: Iterable[Lesson],
    workers: int = 1,
    progress: Progress = no_progress,
) -> Counter[str]:
    """Teach a stream of lessons to each owner's model, and return the last one's tally.

    If this is cut short, the next run finishes what it began.
    """
    lessons = iter(lessons)
    first = list(islice(lessons, 2))
    if len(first) == 1:
        return [teach(store, owner, first[0], source) for owner, source in sources.items()][-1]
    tally = enrol(store, sources, chain(first, lessons))
    for owner in sources if first else ():
        _count_pending(store, owner, workers, progress)
    return tally


def enrol(store: Store, sources: Mapping[str, Source], lessons: Iterable[Lesson]) -> Counter[str]:
    """Put lessons in each owner's ledger, to be counted by what follows."""
    tally: Counter[str] = Counter()
    lessons = iter(lessons)
    while group := list(islice(lessons, READINGS_AT_ONCE)):
        for owner, source in sources.items():
            with revise(store, owner) as revision:
                admitted = admit(store, revision, group, source)
        tally += admitted
    return tally


def _count_pending(store: Store, owner: str, workers: int, progress: Progress) -> None:
    """Count the pending lessons."""
    with revise(store, owner) as revision:
        counted = revision.model.spam + revision.model.ham
        if is_few := len(revision.ledger) - counted <= TOP_UP_SHARE * counted:
            count(store, revision, revision.ledger.pending())
    if not is_few:
        rebuild(store, owner, workers, progress)
