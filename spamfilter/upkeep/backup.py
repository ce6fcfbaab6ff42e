"""Copying a whole store out to a file, and in from one.

The file has a header, a JSON line for each row, and a closing record that seals them.
"""

import io
import pickle
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from hashlib import sha256
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import IO, Any

import orjson
import zstandard

from spamfilter.errors import InputError, StoreCorruptError, StoreError, StoreLockedError
from spamfilter.learning.counting import apply, recount, start_afresh
from spamfilter.learning.upgrade import upgrade
from spamfilter.mail.packing import intact, pack_reading, reading_from_fields
from spamfilter.settings import Settings
from spamfilter.store import transfer
from spamfilter.store.ledger import LABELS, Entry
from spamfilter.store.mailboxes import upgraded_row
from spamfilter.store.revision import Revision
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction
from spamfilter.store.transfer import COLUMNS, Row
from spamfilter.store.verdicts import refresh_texts
from spamfilter.system.parallel import Progress, no_progress
from spamfilter.system.scratch import Place, ScratchFile
from spamfilter.tokens.fields import TOKENIZER_VERSION

FORMAT, VERSION = "spamfilter-export", 3
MAX_LINE_CHARS = 4 << 20  # several times the largest reading

_to_line = partial(orjson.dumps, default=bytes.hex, option=orjson.OPT_APPEND_NEWLINE)
# JSON allows these raw, but terminals act on them, and some readers end a line at them.
_UNRULY = re.compile("[\x80-\x9f\u2028-\u202e\u2066-\u2069]")
_FIELDS = {
    kind: [(column.name, column.type.python_type, column.nullable) for column in columns]
    for kind, columns in COLUMNS.items()
}
_FIELDS["lesson"].append(("reading", dict, False))
_INTEGERS = range(-(1 << 62), 1 << 62)
_RANGES = {
    "taught_at": range(1 << 35),
    "retrained_at": range(1 << 35),
    "weight": range(1 << 20),
    "digest": range(1 << 48),
}
_ROWS_AT_ONCE = 1000
_NO_TOKENIZER = 0  # marks counts that are to be rebuilt by an upgrade


def export_store(
    settings: Settings,
    file: IO[bytes],
    on_damaged: Callable[[str], None] | None = None,
    progress: Progress = no_progress,
) -> int:
    """Write one moment of a store, and return the number of lessons.

    A damaged lesson is an error, unless there is an `on_damaged` to tell that it was left out.
    """
    lessons = 0

    def sound(rows: Iterable[tuple[str, Row]]) -> Iterator[tuple[str, Row]]:
        nonlocal lessons
        for kind, row in rows:
            if kind == "lesson":
                reading = intact(row.pop("reading"))
                if reading is None or not Entry(**row).is_sound:
                    whose = f"{row['owner']}'s " if row["owner"] else ""
                    fault = f"{whose}lesson {row['id']} is damaged"
                    if on_damaged is None:
                        raise StoreCorruptError(fault, "--skip-damaged exports the rest")
                    on_damaged(f"{fault}, and was left out")
                    continue
                row["reading"] = reading
                lessons += 1
                progress("writing", 1, None)
            yield kind, row

    with (
        closing(Store(settings)) as store,
        store.reading() as transaction,
        closing(transfer.all_rows(transaction)) as rows,
    ):
        _write_export(sound(rows), file)
    return lessons


def import_store(
    settings: Settings,
    file: IO[bytes],
    replace: bool = False,
    workers: int = 1,
    progress: Progress = no_progress,
) -> int:
    """Make a store the same as an export, in one transaction. Return the number of lessons."""
    name, scratch = getattr(file, "name", "<stdin>"), ScratchFile()
    with closing(Store(settings)) as store:
        if store.format() and not replace:
            with store.reading() as transaction:
                _require_empty(transaction)
        # The file is checked first, so that a bad one creates no store and a slow one locks none.
        models, batches, lessons = _stage(_read_export(file, name), name, scratch, progress)
        with store.writing() as transaction:
            if not replace:
                _require_empty(transaction)
            transfer.remove_rows(transaction)
            for place in batches:
                kind, rows = pickle.loads(zstandard.decompress(scratch.read(place)))
                transfer.add_rows(transaction, kind, rows)
            refresh_texts(transaction)
            for owner, model in models.items():
                _recount(Revision(store, transaction, owner), model, workers, progress)
        upgrade(store, workers)
        with suppress(StoreLockedError):  # the import is done, and the next checkpoint erases it
            store.erase()
    return lessons


def _require_empty(transaction: Transaction) -> None:
    if not transfer.is_empty(transaction):
        cause = f"the store {transaction.reader.database} is not empty"
        raise StoreError(cause, "give --replace to discard what it holds")


def _stage(
    rows: Iterable[tuple[str, Row]], name: str, scratch: ScratchFile, progress: Progress
) -> tuple[dict[str, Row], list[Place], int]:
    """Set rows aside. Return each owner's model, where the rows are, and the number of lessons."""
    models: dict[str, Row] = {}
    last_ids: Counter[str] = Counter()
    seen: set[int] = set()
    batches = []
    repeated = None
    lessons = 0
    for kind, group in groupby(rows, itemgetter(0)):
        keys = [column.name for column in transfer.KINDS[kind].primary_key]
        unique = [keys, ["owner", "identity", "author"]] if kind == "lesson" else [keys]
        while batch := [row for _, row in islice(group, _ROWS_AT_ONCE)]:
            expected = len(seen) + len(batch) * len(unique)
            seen.update(hash((kind, *map(row.get, key))) for row in batch for key in unique)
            repeated = repeated or (kind if len(seen) < expected else None)
            if kind == "model":
                models |= {row.pop("owner"): row for row in batch}
                continue
            for row in batch if kind == "lesson" else ():
                row["reading"] = pack_reading(row["reading"])
                last_ids[row["owner"]] = max(last_ids[row["owner"]], row["id"])
                lessons += 1
            batches.append(scratch.append(zstandard.compress(pickle.dumps((kind, batch)), 1)))
            progress("reading", len(batch), None)
    if repeated:
        raise InputError(f"{name} is damaged: it holds the same {repeated} twice")
    for owner, last_id in last_ids.items():
        model = models.setdefault(owner, {})
        model["last_id"] = max(model.get("last_id", 0), last_id)
    return models, batches, lessons


def _recount(revision: Revision, model: Row, workers: int, progress: Progress) -> None:
    """Count an owner's lessons with the weights that they came with, so that no score changes."""
    ledger = revision.ledger
    start_afresh(revision)
    apply(revision, recount(ledger.entries(), ledger.readings, workers, progress))
    revision.set(**model)
    if model.get("tokenizer") != TOKENIZER_VERSION:
        revision.set(tokenizer=_NO_TOKENIZER)
    revision.save()


def _write_export(rows: Iterable[tuple[str, Row]], file: IO[bytes]) -> None:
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


def _read_export(file: IO[bytes], name: str) -> Iterator[tuple[str, Row]]:
    """Yield the rows of `_write_export`. Trust none of them until the last has been taken."""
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
    if name == "reading":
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
