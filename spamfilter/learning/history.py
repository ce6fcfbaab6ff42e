"""The lessons as people look through them."""

from collections.abc import Iterable, Iterator
from itertools import islice

from spamfilter.mail.packing import intact
from spamfilter.models.adaptive import UNIT
from spamfilter.models.calibration import Scale
from spamfilter.results import PastLesson, Selection
from spamfilter.store.ledger import Entry, Ledger


def history(
    ledger: Ledger, scale: Scale, selection: Selection, limit: int = 0
) -> Iterator[PastLesson]:
    """Yield the newest `limit` lessons, or all for 0, with the newest last."""
    for entry, data in ledger.with_readings(selected(ledger, scale, selection, limit)):
        yield PastLesson(
            entry.id,
            entry.taught_at,
            entry.label,
            entry.teacher,
            entry.author,
            entry.inferred,
            entry.correction,
            None if entry.weight is None else entry.weight / UNIT,
            None if entry.score is None else scale.log_odds(entry.score),
            *_sender_and_subject(data),
        )


def selected(ledger: Ledger, scale: Scale, selection: Selection, limit: int = 0) -> list[Entry]:
    """Return the newest `limit` lessons that match, or all for 0, oldest first."""
    if selection.search is None and not selection.doubtful:
        return ledger.entries(selection, limit)
    found: Iterable[Entry] = ledger.entries(selection)[::-1]
    if selection.doubtful:
        found = [entry for entry in found if scale.contradicts(entry.label, entry.score)]
    if selection.search is not None:
        wanted = " ".join(selection.search.casefold().split())
        found = (
            entry
            for entry, data in ledger.with_readings(list(found))
            if any(wanted in (text or "").casefold() for text in _sender_and_subject(data))
        )
    return list(islice(found, limit or None))[::-1]


def _sender_and_subject(data: bytes | None) -> tuple[str | None, str | None]:
    if not (reading := intact(data)):
        return None, None
    headers = dict(reversed(reading.headers))
    return headers.get("from", ""), headers.get("subject", "")
