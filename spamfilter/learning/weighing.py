"""Counting lessons into a model that is in use, and settling it a little as they come."""

from collections.abc import Sequence

from spamfilter.learning.agreement import capped, is_report
from spamfilter.learning.aims import RECORD, Aims
from spamfilter.learning.calibrating import recalibrate
from spamfilter.learning.counting import Settler
from spamfilter.learning.revising import apply, beneath
from spamfilter.models import settling
from spamfilter.models.counts import Rows
from spamfilter.results import Selection
from spamfilter.store.cache import snapshot_of
from spamfilter.store.ledger import LABELS, Entry, Ledger
from spamfilter.store.revision import Revision
from spamfilter.store.store import Store
from spamfilter.tokens.tokenizer import Integers

# One round revisits the newest lessons, some older ones that have weight, and some of any kind.
NEWEST, WEIGHTED, ANY = 32, 64, 128
ROUND_EVERY, YOUNG_ROUND_EVERY, YOUNG = 16, 4, 256  # lessons of one class
OLDER_PER_NEW, MAX_OLDER = 16, 1000  # of each class, that are revisited when many are added
OWN = 16  # of an author's lessons, that are revisited with a new one
REPORTS, RECENT = 32, 5000  # a report is compared with so many others, among the newest lessons

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, so no place in the ledger is passed over


def count(store: Store, revision: Revision, new: Sequence[Entry]) -> None:
    """Learn lessons that are in the ledger, on top of the model as it stands."""
    if not new:
        return
    ledger, model = revision.ledger, revision.model
    owners = beneath(revision.owner) + ([] if revision.is_cleared else [revision.owner])

    def known(keys: Integers) -> Rows:
        return store.cache.weights(owners, keys).rows(keys) + revision.added(keys)

    def earlier(author: str, label: str) -> list[Entry]:
        return ledger.counted(RECORD, Selection(author, label=label))

    totals = store.cache.totals(beneath(revision.owner))
    scale = snapshot_of([model]).scale
    now = totals._replace(spam=totals.spam + model.spam, ham=totals.ham + model.ham, scale=scale)
    settler = Settler(ledger.readings, known, Aims(now, new, earlier))
    if is_round := len(new) > 1:
        most = min(MAX_OLDER, OLDER_PER_NEW * len(new))
        older = (entry for each in LABELS for entry in ledger.counted(most, Selection(label=each)))
        counted = settler.learn(new, beside=sorted(older))
    else:
        [lesson] = new
        number = 1 + (model.spam if lesson.label == "spam" else model.ham)
        is_round = number % (YOUNG_ROUND_EVERY if number < YOUNG else ROUND_EVERY) == 0
        after = _round(ledger, model.last_id) if is_round else []
        if lesson.bounded:  # it may lower the allowance that its author's other lessons share
            after += ledger.counted(OWN, Selection(lesson.author, label=lesson.label), True)
        if is_report(lesson):
            kind = Selection(label=lesson.label, correction=lesson.label == "ham" or None)
            recent = kind._replace(ids=(lesson.id - RECENT, lesson.id), bounded=True)
            lesson, *alike = capped(ledger, lesson, ledger.counted(REPORTS, recent), known, scale)
            after += alike
        after = sorted({entry.id: entry for entry in after}.values(), reverse=True)
        sweeps = settling.SWEEPS if lesson.bounded else int(is_round)
        counted = settler.learn([lesson], after=after, sweeps=sweeps)
    ledger.rewrite([*counted.entries, *counted.revisited])
    apply(revision, counted)
    if is_round or model.scale is None:
        recalibrate(revision)


def _round(ledger: Ledger, last_id: int) -> list[Entry]:
    chosen = set(ledger.counted(NEWEST - 1))
    start = int(last_id * _GOLDEN % 1 * last_id)
    for most, weighted in ((WEIGHTED, True), (ANY, False)):
        some = ledger.counted(most, Selection(ids=(0, start)), weighted)
        chosen.update(some, ledger.counted(most - len(some), weighted=weighted))
    return list(chosen)
