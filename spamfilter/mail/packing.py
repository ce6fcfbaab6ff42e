"""A reading as the ledger keeps it."""

from itertools import chain

import orjson

from spamfilter.errors import StoreCorruptError
from spamfilter.mail.reading import Reading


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
