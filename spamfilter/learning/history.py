"""The lessons that one person may see and undo."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from spamfilter.errors import StoreCorruptError, StoreMissingError
from spamfilter.filter import SpamFilter
from spamfilter.learning.lesson import unpack_reading
from spamfilter.mail.reading import Reading
from spamfilter.models.adaptive import UNIT
from spamfilter.scoring import scale_of
from spamfilter.store.listing import Selection, lesson_ids, newest_lessons
from spamfilter.store.reader import SHARED, Reader

if TYPE_CHECKING:
    from spamfilter.store.ledger import Entry, Ledger


class Taught(NamedTuple):
    """A lesson as `history` and the report show it."""

    id: int
    taught_at: int
    label: str
    teacher: str
    author: str
    inferred: bool
    correction: bool
    weight: float | None  # in messages; None while the lesson waits to be counted
    log_odds: float | None  # before it was learned; None if the model was too young
    sender: str | None  # this and the subject are None if the lesson's text is damaged
    subject: str | None


def require_store(spam_filter: SpamFilter) -> None:
    """Refuse an address at which there is no store, so that a mistyped one is noticed."""
    if not spam_filter.exists:
        raise StoreMissingError(f"nothing has been learned at {spam_filter.location}")


def own_lessons(spam_filter: SpamFilter) -> Selection:
    """Select the user's lessons, or the shared model's if there is no user."""
    owner = spam_filter.owner
    return Selection(owner, author=spam_filter.user if owner == SHARED else None)


def intact(data: bytes | None) -> Reading | None:
    """Return a stored reading, or None if it is lost or damaged."""
    try:
        return unpack_reading(data) if data else None
    except StoreCorruptError:
        return None


def history(reader: Reader, selection: Selection, limit: int = 0) -> Iterator[Taught]:
    """Yield the newest `limit` lessons, or all for 0, with the newest last."""
    scale = scale_of([reader.state(SHARED), reader.state(selection.owner)])
    for row in newest_lessons(reader, selection, limit):
        reading = intact(row.data)
        headers = dict(reversed(reading.headers)) if reading else {}
        yield Taught(
            row.id,
            row.taught_at,
            row.label,
            row.teacher,
            row.author,
            bool(row.inferred),
            bool(row.correction),
            None if row.weight is None else row.weight / UNIT,
            None if row.score is None else row.score * scale,
            headers.get("from", "") if reading else None,
            headers.get("subject", "") if reading else None,
        )


def undo(spam_filter: SpamFilter, selection: Selection) -> "list[Entry]":
    """Forget these lessons, and return them."""
    from spamfilter.learning.teaching import forget

    require_store(spam_filter)
    spam_filter.status()  # rebuilds counts from another tokenizer, which could not be taken away
    ids = lesson_ids(spam_filter.store.reader, selection)
    chosen: list[Entry] = []

    def choose(ledger: "Ledger") -> "list[Entry]":
        chosen[:] = [entry for entry in ledger.entries() if entry.id in ids]
        return chosen

    if ids:
        forget(spam_filter.store, selection.owner, choose)
    return chosen
