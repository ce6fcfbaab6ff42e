"""Counting lessons into a model that is in use, and settling it a little as they come."""

from collections.abc import Callable, Sequence

from spamfilter.learning.counting import Settler
from spamfilter.learning.revising import apply, beneath, recalibrate
from spamfilter.models import settling
from spamfilter.models.counts import Rows
from spamfilter.store.ledger import LABELS, Entry, Ledger
from spamfilter.store.revision import Revision
from spamfilter.store.store import Store
from spamfilter.tokens.tokenizer import Integers

# One round revisits the newest lessons, some older ones that have weight, and some of any kind.
NEWEST, WEIGHTED, ANY = 32, 64, 128
ROUND_EVERY, YOUNG_ROUND_EVERY, YOUNG = 16, 4, 256  # lessons of one class
OLDER_PER_NEW, MAX_OLDER = 16, 1000  # of each class, that are revisited when many are added

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, so no place in the ledger is passed over


def count(store: Store, revision: Revision, new: Sequence[Entry]) -> None:
    """Learn lessons that are in the ledger, on top of the model as it stands."""
    if not new:
        return
    ledger, model = revision.ledger, revision.model
    owners = beneath(revision.owner) + ([] if revision.is_cleared else [revision.owner])

    def known(keys: Integers) -> Rows:
        return store.cache.weights(owners, keys).rows(keys) + revision.added(keys)

    older: Sequence[Entry] = ()
    if len(new) > 1:
        most = min(MAX_OLDER, OLDER_PER_NEW * len(new))
        older = sorted(e for label in LABELS for e in ledger.counted(most, label=label))
        sweeps = settling.SWEEPS
    else:
        of_its_class = 1 + (model.spam if new[0].label == "spam" else model.ham)
        sweeps = int(
            of_its_class % (YOUNG_ROUND_EVERY if of_its_class < YOUNG else ROUND_EVERY) == 0
        )
        older = _round(ledger, model.last_id) if sweeps else ()
    aim_of = aims(store, ledger, new, model.spam, model.ham)
    counted = Settler(ledger.readings, known, aim_of).learn(new, older, sweeps)
    ledger.rewrite([*counted.entries, *counted.revisited])
    apply(revision, counted)
    if sweeps or revision.model.scale is None:
        recalibrate(revision)


def aims(
    store: Store, ledger: Ledger, new: Sequence[Entry], spam: int = 0, ham: int = 0
) -> Callable[[Entry], settling.Aim]:
    """Return what gives a lesson its aim, once `new` lessons have joined so many others."""
    shared, more_spam = (
        store.cache.totals(beneath(ledger.owner)),
        sum(e.label == "spam" for e in new),
    )
    totals = shared.spam + spam + more_spam, shared.ham + ham + len(new) - more_spam

    def aim_of(entry: Entry) -> settling.Aim:
        return settling.aim(entry.label == "spam", entry.inferred, entry.correction, *totals)

    return aim_of


def _round(ledger: Ledger, last_id: int) -> list[Entry]:
    chosen = set(ledger.counted(NEWEST - 1))
    start = int(last_id * _GOLDEN % 1 * last_id)
    for most, weighted in ((WEIGHTED, True), (ANY, False)):
        some = ledger.counted(most, weighted=weighted, before=start)
        chosen.update(some, ledger.counted(most - len(some), weighted=weighted))
    return sorted(chosen)
