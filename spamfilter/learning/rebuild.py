"""The one deterministic rebuild: a model is learned again from its ledger, and swapped in whole."""

import time
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from spamfilter.learning.calibrating import recalibrate
from spamfilter.learning.counting import Counted, Settler, apply, beneath, count, start_afresh
from spamfilter.learning.limits import Aims
from spamfilter.store.cache import snapshot_of
from spamfilter.store.ledger import Entry, Ledger, MissingReadingError
from spamfilter.store.revision import Revision, revise
from spamfilter.store.store import Store
from spamfilter.system.progress import Progress, no_progress

# All of a lesson but what settling and erasing may change while it is rebuilt.
_FACTS = attrgetter(*sorted({*Entry._fields} - {"replaced", "cap", "weight", "score"}))


class Rebuilt(NamedTuple):
    """The lessons that were kept, as they were and as they are, and those that were not."""

    before: list[Entry]
    after: list[Entry]
    dropped: list[Entry]


def rebuild(
    store: Store,
    owner: str,
    workers: int = 1,
    progress: Progress = no_progress,
    keep: int | None = None,
) -> Rebuilt:
    """Learn an owner's lessons afresh, while others go on scoring and teaching.

    `keep` makes it a retraining, which keeps that many lessons of each class.
    """
    prepare = partial(_prepare, store, owner, workers, progress, keep)
    # A lesson that is removed meanwhile cannot be taken out of the new counts, as its text is
    # gone. So the work is done again, and the last time with other writers held off.
    for _ in range(2):
        try:
            rebuilt, counted = prepare()
            with revise(store, owner) as revision:
                _install(store, revision, rebuilt, counted, keep)
            return rebuilt
        except MissingReadingError:
            continue
    with revise(store, owner) as revision:
        rebuilt, counted = prepare()
        _install(store, revision, rebuilt, counted, keep)
    return rebuilt


def fetch_readings(store: Store, owner: str, entries: Sequence[Entry]) -> list[bytes]:
    """Read in a transaction of its own, so that a long job pins no old state of the store."""
    with store.reading() as transaction:
        return Ledger(transaction, owner).readings(entries)


def _prepare(
    store: Store, owner: str, workers: int, progress: Progress, keep: int | None
) -> tuple[Rebuilt, Counted]:
    with store.reading() as transaction:
        entries = Ledger(transaction, owner).entries()
        scale = snapshot_of([transaction.reader.state(owner)]).scale
    dropped = _surplus(entries, keep) if keep else []
    gone = {entry.id for entry in dropped}
    kept = [entry for entry in entries if entry.id not in gone]
    aims = Aims(store.cache.totals(beneath(owner))._replace(scale=scale), kept)
    fetch = partial(fetch_readings, store, owner)
    settler = Settler(
        fetch, lambda keys: store.cache.weights(beneath(owner), keys).rows(keys), aims
    )
    counted = settler.learn(kept, workers=workers, progress=progress)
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
) -> None:
    ledger = revision.ledger
    current = {entry.id: entry for entry in ledger.entries()}
    if any(e.id not in current or _FACTS(current[e.id]) != _FACTS(e) for e in rebuilt.after):
        raise MissingReadingError(f"the ledger in {store.database} keeps changing")
    if keep:
        revision.set(retrained_at=int(time.time()))

    pairs = [(current.pop(new.id), new) for new in rebuilt.after]
    ledger.rewrite(new._replace(replaced=old.replaced) for old, new in pairs if old != new)
    ledger.remove([current.pop(entry.id) for entry in rebuilt.dropped if entry.id in current])
    start_afresh(revision)
    apply(revision, counted)
    # Lessons that came meanwhile were weighed against the old counts, so they are weighed again.
    late = [entry.counted(None, None) for entry in current.values() if entry.weight is not None]
    ledger.rewrite(late)
    count(store, revision, late)
    recalibrate(revision)
