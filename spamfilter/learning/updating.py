"""How lessons reach a model: by a step on top of it, or by a rebuild from the ledger."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple, TypeVar

from spamfilter.learning import limits
from spamfilter.learning.counting import Counted, Settler, apply, start_afresh
from spamfilter.learning.refitting import recalibrate, refit
from spamfilter.models.counts import Rows
from spamfilter.models.tuning import SWEEPS
from spamfilter.results import Selection
from spamfilter.store.cache import snapshot_of
from spamfilter.store.database import MiscountedError
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.reader import Version
from spamfilter.store.revision import Revision, beneath, revise
from spamfilter.store.store import Store
from spamfilter.system.parallel import Progress, no_progress
from spamfilter.tokens.tokenizer import Integers

Outcome = TypeVar("Outcome")

# A new lesson changes how surprising the others are, so every so many of one class earn a round.
ROUND_EVERY, YOUNG_ROUND_EVERY, YOUNG = 16, 4, 256
# A round revisits the newest lessons, some older ones that have weight, and some of any kind.
NEWEST, WEIGHTED, ANY = 31, 64, 128
MAX_ROUNDS = 8  # in one step

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, so no place in the ledger is passed over
# All of a lesson but what settling and erasing may change while it is rebuilt.
_FACTS = attrgetter(*sorted({*Entry._fields} - {"replaced", "cap", "weight", "score"}))


class Rebuilt(NamedTuple):
    """The lessons that were kept, as they were and as they are, and those that were not."""

    before: list[Entry]
    after: list[Entry]  # without those whose text is lost
    dropped: list[Entry]
    version: Version  # of the model that they were read from


def step(revision: Revision, new: Sequence[Entry]) -> None:
    """Count pending lessons into the model as it stands, and settle some older ones with them."""
    if not new:
        return
    ledger, model = revision.ledger, revision.model
    added = Counter(entry.label for entry in new)
    rounds = _rounds_due(model.spam, added["spam"]) + _rounds_due(model.ham, added["ham"])
    older = _revisited(ledger, model.last_id, min(rounds, MAX_ROUNDS))
    if len(new) == 1 and limits.is_report(new[0]):
        report, *alike = limits.capped(revision, new[0])
        new, older = [report], older | {entry.id: entry for entry in alike}
    sweeps = SWEEPS if any(map(limits.is_report, new)) else min(rounds, SWEEPS)
    newest_first = sorted(older.values(), reverse=True)
    settler = Settler(revision.totals(), revision.weights, ledger.readings)
    counted = settler.learn(new, newest_first, sweeps)
    ledger.reweigh([*counted.entries, *counted.revisited])
    apply(revision, counted)
    if rounds or model.scale is None:
        refit(revision)
    elif any(entry.correction for entry in new):
        recalibrate(revision)


def rebuild(
    store: Store,
    owner: str,
    workers: int = 1,
    progress: Progress = no_progress,
    keep: int | None = None,
) -> Rebuilt:
    """Learn an owner's lessons afresh, while others go on scoring and teaching.

    `keep` makes it a retraining, which keeps that many lessons of each class. A lesson whose text
    is lost stays in the ledger, uncounted, for `doctor` to tell of.
    """
    prepare = partial(_prepare, store, owner, workers, progress, keep)
    # A lesson that is removed meanwhile cannot be taken out of the new counts, as its text is
    # gone. So the work is done again, and the last time with other writers held off.
    for _ in range(2):
        rebuilt, counted = prepare()
        with revise(store, owner) as revision:
            if _install(revision, rebuilt, counted, keep):
                return rebuilt
    with revise(store, owner) as revision:
        rebuilt, counted = prepare()
        _install(revision, rebuilt, counted, keep)
    return rebuilt


def despite_damage(store: Store, owner: str, change: Callable[[Revision], Outcome]) -> Outcome:
    """Make a change that may take lessons out of the counts.

    That needs their text as it was. Where it is damaged, only a rebuild can do it, so one is made.
    """
    try:
        with revise(store, owner) as revision:
            return change(revision)
    except MiscountedError:
        rebuild(store, owner)
    with revise(store, owner) as revision:
        return change(revision)


def _rounds_due(lessons: int, added: int) -> int:
    numbers = range(lessons + 1, lessons + added + 1)
    return sum(n % (YOUNG_ROUND_EVERY if n < YOUNG else ROUND_EVERY) == 0 for n in numbers)


def _revisited(ledger: Ledger, last_id: int, rounds: int) -> dict[int, Entry]:
    if not rounds:
        return {}
    chosen = ledger.counted(rounds * NEWEST)
    earlier = Selection(ids=(0, int(last_id * _GOLDEN % 1 * last_id)))
    for most, weighted in ((rounds * WEIGHTED, True), (rounds * ANY, False)):
        some = ledger.counted(most, earlier, weighted)
        chosen += some + ledger.counted(most - len(some), weighted=weighted)
    return {entry.id: entry for entry in chosen}


def _prepare(
    store: Store,
    owner: str,
    workers: int,
    progress: Progress,
    keep: int | None,
) -> tuple[Rebuilt, Counted]:
    def known(keys: Integers) -> Rows:
        return store.cache.weights(beneath(owner), keys).rows(keys)

    def fetch(some: Sequence[Entry]) -> list[bytes | None]:
        with store.reading() as transaction:  # a short one, so that no old state is pinned
            return Ledger(transaction, owner).readings(some)

    with store.reading() as transaction:
        entries = Ledger(transaction, owner).entries()
        state = transaction.reader.state(owner)
    dropped = _surplus(entries, keep) if keep else []
    gone = {entry.id for entry in dropped}
    kept = [entry for entry in entries if entry.id not in gone]
    model = store.cache.totals(beneath(owner))._replace(scale=snapshot_of([state]).scale)
    counted = Settler(model, known, fetch).learn(kept, workers=workers, progress=progress)
    return Rebuilt(kept, counted.entries, dropped, state.version), counted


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


def _install(revision: Revision, rebuilt: Rebuilt, counted: Counted, keep: int | None) -> bool:
    """Swap the new counts in, unless one of their lessons has changed meanwhile."""
    ledger = revision.ledger
    is_untouched = revision.model.version == rebuilt.version
    entries = [*rebuilt.before, *rebuilt.dropped] if is_untouched else ledger.entries()
    current = {entry.id: entry for entry in entries}
    if not (is_untouched or all(_is_same(new, current.get(new.id)) for new in rebuilt.after)):
        return False
    if keep:
        revision.set(retrained_at=int(time.time()))

    ledger.reweigh(new for new in rebuilt.after if current.pop(new.id) != new)
    ledger.remove([current.pop(entry.id) for entry in rebuilt.dropped if entry.id in current])
    start_afresh(revision)
    apply(revision, counted)
    # Lessons that came meanwhile were weighed against the old counts, so they are weighed again.
    left = [entry.counted(None, None) for entry in current.values() if entry.weight is not None]
    ledger.reweigh(left)
    step(revision, ledger.readable(left))
    refit(revision)
    return True


def _is_same(entry: Entry, other: Entry | None) -> bool:
    return other is not None and _FACTS(entry) == _FACTS(other)
