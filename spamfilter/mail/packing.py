"""A reading as the ledger and an export keep it, now and in releases 0.1.0 and 0.2.0."""

from itertools import chain
from typing import Any, get_origin

import orjson

from spamfilter.mail.content import Content
from spamfilter.mail.headers import Headers, as_raw
from spamfilter.mail.reading import Reading, assemble

_TYPES: list[object] = [get_origin(kind) or kind for kind in Reading.__annotations__.values()]
_OLD_HEADER_CHARS = 200
_OLD_FIELDS = ("headers", *Content._fields)


def pack_reading(reading: Reading) -> bytes:
    """Return a reading as the ledger keeps it: a JSON array of its fields, on one line."""
    return orjson.dumps(tuple(reading))


def intact(data: bytes | None) -> Reading | None:
    """Return a packed reading, or None if it is lost or damaged."""
    try:
        return _from_values(orjson.loads(data or b""))
    except (ValueError, TypeError):
        return None


def reading_from_fields(fields: dict[str, Any]) -> Reading:
    """Return an exported reading. Raise TypeError or ValueError unless it is sound."""
    names = _OLD_FIELDS if "headers" in fields else Reading._fields
    if set(fields) != set(names):
        raise ValueError("these are not the fields of a reading")
    return _from_values([fields[name] for name in names])


def _from_values(values: list[Any]) -> Reading:
    if len(values) == len(_OLD_FIELDS):
        return _from_old(*values)
    if list(map(type, values)) != _TYPES:
        raise TypeError("a field has the wrong type")
    reading = Reading._make(values)
    reading.checks[:] = [(a, b, c, d) for a, b, c, d in reading.checks]
    "".join(chain(reading.senders, reading.replied, reading.signers, *reading.checks))  # all text
    return reading


def _from_old(pairs: list[tuple[str, str]], *content: str) -> Reading:
    """Convert a reading that has a list of its headers, each decoded and cut short."""
    "".join(chain(content, *pairs))  # refuses all but text
    names, values = [], []
    for name, value in pairs:
        # A domain that was cut short could pass for another.
        is_cut = name == "authentication-results" and len(value) >= _OLD_HEADER_CHARS
        names.append(as_raw(name))
        values.append(as_raw(value.rpartition(";")[0] if is_cut else value))
    return assemble(Headers(names, values), Content(*content))
