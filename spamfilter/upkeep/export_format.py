"""The export file: a header, a JSON line for each row, and a closing record that seals them."""

import io
import re
import time
from collections.abc import Iterable, Iterator
from functools import partial
from hashlib import sha256
from itertools import chain
from typing import IO, Any

import orjson

from spamfilter.errors import InputError
from spamfilter.mail.packing import reading_from_fields
from spamfilter.mail.reading import Reading
from spamfilter.store.ledger import LABELS
from spamfilter.store.mailboxes import upgraded_row
from spamfilter.store.transfer import COLUMNS, Row

FORMAT, VERSION = "spamfilter-export", 3
MAX_LINE_CHARS = 4 << 20  # several times the largest reading

_to_line = partial(orjson.dumps, default=bytes.hex, option=orjson.OPT_APPEND_NEWLINE)
# JSON allows these raw, but terminals act on them, and some readers end a line at them.
_UNRULY = re.compile("[\x80-\x9f\u2028-\u202e\u2066-\u2069]")
_FIELDS = {
    kind: [(column.name, column.type.python_type, column.nullable) for column in columns]
    for kind, columns in COLUMNS.items()
}
_FIELDS["lesson"].append(("reading", Reading, False))
_INTEGERS = range(-(1 << 62), 1 << 62)
_RANGES = {
    "taught_at": range(1 << 35),
    "retrained_at": range(1 << 35),
    "weight": range(1 << 20),
    "digest": range(1 << 48),
}


def write_export(rows: Iterable[tuple[str, Row]], file: IO[bytes]) -> None:
    """Write rows, in which a lesson's "reading" is a Reading."""
    header = {"format": FORMAT, "version": VERSION, "exported_at": int(time.time())}
    digest, records = sha256(), 0
    for kind, row in chain([("header", header)], rows):
        record = {"type": kind, **row}
        if "reading" in row:
            record["reading"] = record["reading"]._asdict()
        line = _to_line(record)
        if not line.isascii():
            line = _UNRULY.sub(lambda found: f"\\u{ord(found[0]):04x}", line.decode()).encode()
        digest.update(line)
        file.write(line)
        records += 1
    file.write(_to_line({"type": "end", "records": records, "sha256": digest.hexdigest()}))


def read_export(file: IO[bytes], name: str) -> Iterator[tuple[str, Row]]:
    """Yield the rows of `write_export`. Trust none of them until the last has been taken."""
    lines = _lines(file, name)
    _, first = next(lines, (0, ""))
    version = _version(first, name)
    digest, records = sha256(f"{first}\n".encode()), 1
    for number, line in lines:
        try:
            record = _parse(line)
            kind = record.pop("type", None)
            if kind == "end":
                break
            row = _row(kind, record if version == VERSION else _upgraded(kind, record))
        except ValueError as error:
            raise InputError(f"{name} is damaged or cut short at line {number}: {error}") from None
        yield str(kind), row
        digest.update(f"{line}\n".encode())
        records += 1
    else:
        raise InputError(f"{name} is cut short: it has no closing record")
    if record.get("records") != records:
        raise InputError(f"{name} is damaged: records have been lost or added")
    if str(record.get("sha256")).lower() != digest.hexdigest():
        raise InputError(f"{name} is damaged or was edited: its digest does not match")
    if extra := next(lines, None):
        raise InputError(f"{name} goes on after its closing record, at line {extra[0]}")


def _lines(file: IO[bytes], name: str) -> Iterator[tuple[int, str]]:
    text = io.TextIOWrapper(file, "utf-8-sig")
    try:
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARS), ""), 1):
            if line := line.strip():
                yield number, line
    except UnicodeDecodeError:
        raise InputError(
            f"{name} is not UTF-8 text: it is damaged, compressed or no export"
        ) from None
    finally:
        if not file.closed:
            text.detach()


def _parse(line: str) -> dict[str, Any]:
    try:
        record = orjson.loads(line)
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    return record


def _version(line: str, name: str) -> int:
    try:
        header = _parse(line)
    except ValueError:
        header = {}
    if header.get("format") != FORMAT:
        raise InputError(f"{name} is not a spamfilter export: it does not begin with a header")
    if header.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{name} is in version {header.get('version')!r:.20} of the format, and this release"
            f" reads up to version {VERSION}",
            "upgrade spamfilter",
        )
    return int(header["version"])


def _upgraded(kind: object, record: dict[str, Any]) -> dict[str, Any]:
    """Make a record of version 1 or 2 one of today's. Its lessons are then learned afresh."""
    if kind == "model":
        record.pop("run", None)
        return {"middle": 0.0, "authserv_id": ""} | record
    if kind == "lesson":
        record.pop("forged", None)
        return {"bounded": False} | record
    return upgraded_row(kind, record)


def _row(kind: object, record: dict[str, Any]) -> Row:
    if not isinstance(kind, str) or kind not in _FIELDS:
        raise ValueError("its type is unknown")
    row = {}
    for name, expected, is_optional in _FIELDS[kind]:
        value = record.pop(name, None)
        try:
            row[name] = None if value is None and is_optional else _value(name, expected, value)
        except (ValueError, TypeError):
            raise ValueError(f"its {name} is missing or not valid") from None
    if record:
        raise ValueError(f"{next(iter(record))!r:.40} is not a key of a {kind}")
    return row


def _value(name: str, expected: type, value: Any) -> object:
    """Turn a JSON value into a column's, or raise."""
    if expected is Reading:
        return reading_from_fields(value)
    if expected is bytes:
        return bytes.fromhex(value)
    if expected is float and type(value) is int:
        return float(value)
    if type(value) is not expected:
        raise TypeError(name)
    if type(value) is int and value not in _RANGES.get(name, _INTEGERS):
        raise ValueError(name)
    if type(value) is str and ("\0" in value or (name == "label" and value not in LABELS)):
        raise ValueError(name)
    return value
