"""Teaching, moving and forgetting, within one revision of a model."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from spamfilter.learning.lesson import Lesson, Source
from spamfilter.learning.replay import recount, replay
from spamfilter.learning.revising import apply, record_now, weights_now
from spamfilter.store.ledger import Entry
from spamfilter.store.revision import Revision
from spamfilter.store.store import Store


def admit(
    store: Store, revision: Revision, lessons: Sequence[Lesson], source: Source, again: bool = False
) -> Counter[str]:
    """Put lessons in the ledger, and return how many were "new", "moved" and "known".

    New lessons are left pending, for `count` or a rebuild. A move is counted at once, so that
    the lesson it replaces never goes missing. The labels of both kinds are tallied too.
    With `again`, a known lesson is learned afresh, as if it had moved.
    """
    ledger = revision.ledger
    stored = ledger.find([lesson.identity for lesson in lessons])
    tally: Counter[str] = Counter()
    arrivals: dict[bytes, Lesson] = {}
    confirmed = []
    for lesson in lessons:
        old = stored.get(lesson.identity)
        earlier: Lesson | Entry | None = arrivals.get(lesson.identity, old)
        is_outranked = old and source.inferred and not old.inferred
        if earlier and ((earlier.label == lesson.label and not again) or is_outranked):
            tally["known"] += 1
            if old and earlier is old and old.inferred and not source.inferred:
                confirmed.append(old._replace(inferred=False, teacher=source.teacher))
            continue
        tally["moved" if earlier else "new"] += 1
        tally[lesson.label] += 1
        arrivals[lesson.identity] = lesson

    def entry_of(number: int, lesson: Lesson) -> Entry:
        # A message that one run lists under both labels is a muddle, not a correction.
        old = stored.get(lesson.identity)
        corrects = bool(old and old.weight is not None and old.label != lesson.label)
        how = source.author, source.teacher, int(time.time()), source.inferred
        what = revision.owner, number, lesson.identity, lesson.label
        return Entry(*what, *how, source.correction or corrects)

    ledger.rewrite({entry.id: entry for entry in confirmed}.values())
    remove(revision, [stored[identity] for identity in arrivals if identity in stored])
    entries = list(map(entry_of, revision.next_ids(len(arrivals)), arrivals.values()))
    ledger.add(entries, (lesson.reading for lesson in arrivals.values()))
    count(store, revision, [entry for entry in entries if entry.identity in stored])
    return tally


def count(store: Store, revision: Revision, entries: Sequence[Entry]) -> None:
    """Learn lessons that are in the ledger, on top of the model as it stands."""
    if entries:
        known = partial(weights_now, store, revision)
        counted = replay(entries, revision.ledger.readings, known, record_now(store, revision))
        revision.ledger.rewrite(counted.entries)
        apply(revision, counted)
        run, excess = revision.model.run, _excess(entries)
        revision.set(run=run + excess if run * excess > 0 else excess)


def remove(revision: Revision, entries: Sequence[Entry]) -> None:
    """Take lessons out of the ledger, and exactly what they added out of the counts."""
    if entries:
        apply(revision, recount(entries, revision.ledger.readings), sign=-1)
        revision.ledger.remove(entries)
        run, excess = revision.model.run, _excess(entries)
        if abs(excess) <= abs(run) and run * excess > 0:
            revision.set(run=run - excess)


def _excess(entries: Sequence[Entry]) -> int:
    return sum(1 if entry.label == "spam" else -1 for entry in entries)
