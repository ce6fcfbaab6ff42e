"""A lesson: one message, its label, and how it came to be taught."""

from itertools import chain
from typing import NamedTuple

import orjson

from spamfilter.errors import StoreCorruptError
from spamfilter.mail.guarded import read_guarded
from spamfilter.mail.identity import identity
from spamfilter.mail.limits import MAX_BYTES
from spamfilter.mail.line_ends import with_lf
from spamfilter.mail.origin import Origin
from spamfilter.mail.reading import Reading


class Lesson(NamedTuple):
    """A message made ready for the ledger."""

    identity: bytes
    label: str
    reading: bytes  # packed
    forged: bool = False  # spam whose sender is not to blame


class Source(NamedTuple):
    """Who taught a lesson, and how surely."""

    teacher: str
    author: str = ""
    inferred: bool = False
    correction: bool = False
    bounded: bool = False  # one user's word in the shared model, which may sway it only so far


def prepare(raw: bytes, label: str) -> Lesson:
    """Read a message as a lesson."""
    if label not in ("spam", "ham"):
        raise ValueError(f"the label must be 'spam' or 'ham', not {label!r}")
    raw = with_lf(raw, MAX_BYTES)  # once, for all three readers
    start = raw[:65536].lower() if label == "spam" else b""
    forged = b"dmarc" in start and b"fail" in start and Origin(raw).fails_dmarc
    return Lesson(identity(raw), label, pack_reading(read_guarded(raw)), forged)


def pack_reading(reading: Reading) -> bytes:
    """Return a reading as the ledger keeps it: a JSON array of its fields, on one line."""
    return orjson.dumps(tuple(reading))


def unpack_reading(data: bytes) -> Reading:
    """Undo `pack_reading`."""
    if (reading := intact(data)) is None:
        raise StoreCorruptError("a lesson in the store is corrupt", "run spamfilter doctor")
    return reading


def intact(data: bytes | None) -> Reading | None:
    """Return a packed reading, or None if it is lost or damaged."""
    try:
        return checked(Reading(*orjson.loads(data or b"")))
    except (ValueError, TypeError):
        return None


def checked(reading: Reading) -> Reading:
    """Return a reading that came from a file. Raise TypeError or ValueError unless it is sound."""
    headers, *texts = reading
    if set(map(len, headers)) - {2}:
        raise ValueError("a header has a name and a value")
    "".join(chain(texts, *headers))  # refuses all but text
    return reading
