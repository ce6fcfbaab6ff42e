"""What each lesson may weigh, given the model that it is in and the record of its author."""

from collections.abc import Callable, Sequence

from spamfilter.learning.agreement import is_backed
from spamfilter.models import settling
from spamfilter.models.snapshot import Snapshot
from spamfilter.store.ledger import Entry

RECORD = 50  # an author's newest lessons of a class, by which their allowance is set


class Aims:
    """Gives each lesson its aim, once `new` lessons have joined the `model`.

    `earlier` gives an author's newest bounded lessons of a class, apart from the new ones.
    """

    def __init__(
        self,
        model: Snapshot,
        new: Sequence[Entry],
        earlier: Callable[[str, str], list[Entry]] = lambda author, label: [],
    ) -> None:
        spam = sum(entry.label == "spam" for entry in new)
        self._totals = model.spam + spam, model.ham + len(new) - spam
        self._scale, self._earlier = model.scale, earlier
        self._heard: dict[tuple[str, str], list[Entry]] = {}
        self._allowances: dict[tuple[str, str], int] = {}

    def hear(self, entry: Entry) -> Entry:
        """Take note of a new lesson's first score. Return it, without its cap if that backs it."""
        if not entry.bounded:
            return entry
        self._heard.setdefault((entry.author, entry.label), []).append(entry)
        self._allowances.pop((entry.author, entry.label), None)
        is_freed = entry.cap == 0 and is_backed(entry.label, self._scale.log_odds(entry.score or 0))
        return entry._replace(cap=None) if is_freed else entry

    def of(self, entry: Entry) -> settling.Aim:
        """A bounded lesson weighs nothing until it is scored, so that none vouches for itself."""
        aim = settling.aim(entry.label == "spam", entry.inferred, entry.correction, *self._totals)
        if not entry.bounded:
            return aim
        most = 0 if entry.score is None else self._allowance(entry)
        return aim._replace(most=most if entry.cap is None else min(most, max(entry.cap, 0)))

    def _allowance(self, entry: Entry) -> int:
        key = entry.author, entry.label
        if key not in self._allowances:
            record = sorted([*self._earlier(*key), *self._heard.get(key, ())])[-RECORD:]
            log_odds = [self._scale.log_odds(each.score or 0) for each in record]
            self._allowances[key] = settling.allowance(entry.label == "spam", log_odds)
        return self._allowances[key]
