"""The lessons as people look through them."""

from collections.abc import Iterator

from spamfilter.learning.lesson import intact
from spamfilter.models.adaptive import UNIT, scale_of
from spamfilter.models.snapshot import Snapshot
from spamfilter.results import PastLesson, Selection
from spamfilter.store.ledger import Ledger


def history(
    ledger: Ledger, snapshot: Snapshot, selection: Selection, limit: int = 0
) -> Iterator[PastLesson]:
    """Yield the newest `limit` lessons, or all for 0, with the newest last."""
    for entry, data in ledger.with_readings(ledger.entries(selection, limit)):
        reading = intact(data)
        headers = dict(reversed(reading.headers)) if reading else {}
        yield PastLesson(
            entry.id,
            entry.taught_at,
            entry.label,
            entry.teacher,
            entry.author,
            entry.inferred,
            entry.correction,
            None if entry.weight is None else entry.weight / UNIT,
            None if entry.score is None else entry.score * scale_of(snapshot),
            headers.get("from", "") if reading else None,
            headers.get("subject", "") if reading else None,
        )
