"""The one deterministic rebuild: a model is learned again from its ledger, and swapped in whole."""

import json
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from spamfilter.learning.lessons import count
from spamfilter.learning.replay import Counted, recount, replay
from spamfilter.learning.revising import apply, beneath, revise, start_afresh
from spamfilter.models.adaptive import TrackRecord
from spamfilter.progress import Progress, no_progress
from spamfilter.store.ledger import Entry, Ledger, MissingReadingError
from spamfilter.store.revision import Revision
from spamfilter.store.store import Store

# A run of one class calls for a rebuild at this share of the class, and this length at least.
RUN_SHARE = 1 / 12
MIN_RUN = 6


class Rebuilt(NamedTuple):
    """The lessons that were kept, as they were and as they are, and those that were not."""

    before: list[Entry]
    after: list[Entry]
    dropped: list[Entry]


def is_lopsided(revision: Revision) -> bool:
    """Whether so much of one class was learned in a row that a rebuild is due."""
    model = revision.model
    run, same = abs(model.run), model.spam if model.run > 0 else model.ham
    return bool(model.spam and model.ham and run >= max(MIN_RUN, same * RUN_SHARE))


def rebuild(
    store: Store,
    owner: str,
    workers: int = 1,
    progress: Progress = no_progress,
    keep: int | None = None,
    set_off_by: int | None = None,
) -> Rebuilt:
    """Learn an owner's lessons afresh, while others go on scoring and teaching.

    `keep` makes it a retraining, which keeps that many lessons of each class. A rebuild that
    was `set_off_by` one lesson is undone if the next change is to forget that lesson.
    """
    prepare = partial(_prepare, store, owner, workers, progress, keep)
    # A lesson that is removed meanwhile cannot be taken out of the new counts, as its text is
    # gone. So the work is done again, and the last time with other writers held off.
    for _ in range(2):
        try:
            rebuilt, counted = prepare()
            with revise(store, owner) as revision:
                _install(store, revision, rebuilt, counted, keep, set_off_by)
            return rebuilt
        except MissingReadingError:
            continue
    with revise(store, owner) as revision:
        rebuilt, counted = prepare()
        _install(store, revision, rebuilt, counted, keep, set_off_by)
    return rebuilt


def undo_rebuild(revision: Revision, entry: Entry) -> bool:
    """If this lesson set off the last change, a rebuild, put all as it was before the lesson."""
    if not (revision.stored.undo or b"").startswith(b'{"lesson": %d,' % entry.id):
        return False
    undo = json.loads(revision.stored.undo or b"")
    ledger = revision.ledger
    ledger.remove([entry])
    earlier = {number: (weight, score) for number, weight, score in undo["lessons"]}
    entries = [other.counted(*earlier[other.id]) for other in ledger.entries()]
    ledger.rewrite(entries)
    start_afresh(revision)
    apply(revision, recount(entries, ledger.readings))
    revision.set(run=undo["run"] - (1 if entry.label == "spam" else -1))
    return True


def fetch_readings(store: Store, owner: str, entries: Sequence[Entry]) -> list[bytes]:
    """Read in a transaction of its own, so that a long job pins no old state of the store."""
    with store.reading() as transaction:
        return Ledger(transaction, owner).readings(entries)


def _prepare(
    store: Store, owner: str, workers: int, progress: Progress, keep: int | None
) -> tuple[Rebuilt, Counted]:
    with store.reading() as transaction:
        entries = Ledger(transaction, owner).entries()
    dropped = _surplus(entries, keep) if keep else []
    gone = {entry.id for entry in dropped}
    kept = [entry for entry in entries if entry.id not in gone]
    fetch = partial(fetch_readings, store, owner)
    shared = beneath(owner)
    before = TrackRecord(*store.cache.totals(shared)[:2])
    counted = replay(
        kept,
        fetch,
        lambda keys: store.cache.weights(shared, keys).rows(keys),
        before,
        workers,
        progress,
    )
    return Rebuilt(kept, counted.entries, dropped), counted


def _surplus(entries: Sequence[Entry], keep: int) -> list[Entry]:
    """Return what must go to leave `keep` of each class: the oldest, and corrections last."""
    surplus = []
    for label in ("spam", "ham"):
        group = [entry for entry in entries if entry.label == label]
        # Corrections are the hard cases, and a model of nothing else would be a poor one.
        spared = {entry.id for entry in [e for e in group if e.correction][-(keep + 1) // 2 :]}
        group.sort(key=lambda entry: entry.id in spared)
        surplus += group[:-keep]
    return surplus


def _install(
    store: Store,
    revision: Revision,
    rebuilt: Rebuilt,
    counted: Counted,
    keep: int | None,
    set_off_by: int | None,
) -> None:
    ledger, model = revision.ledger, revision.model
    current = {entry.id: entry for entry in ledger.entries()}
    # A lesson's marks depend on whether it was inferred.
    if any(e.id not in current or current[e.id].inferred != e.inferred for e in rebuilt.after):
        raise MissingReadingError(f"the ledger in {store.database} keeps changing")
    if set_off_by == model.last_id and set_off_by in current:
        earlier = [(entry.id, entry.weight, entry.score) for entry in current.values()]
        undo = {"lesson": set_off_by, "run": model.run, "lessons": earlier}
        revision.set(undo=json.dumps(undo).encode())
    if keep:
        revision.set(retrained_at=int(time.time()))

    pairs = [(current.pop(new.id), new) for new in rebuilt.after]
    ledger.rewrite(
        old.counted(new.weight, new.score)
        for old, new in pairs
        if old.weight != new.weight or old.score != new.score
    )
    ledger.remove([current.pop(entry.id) for entry in rebuilt.dropped if entry.id in current])
    start_afresh(revision)
    apply(revision, counted)
    count(store, revision, [entry for entry in current.values() if entry.weight is not None])
