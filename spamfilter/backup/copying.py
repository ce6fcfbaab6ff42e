"""Copying a whole store out to a file, and in from one."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import groupby, islice
from operator import itemgetter
from typing import IO

from sqlalchemy import Connection

from spamfilter.backup.export_format import read_export, write_export
from spamfilter.errors import InputError, StoreCorruptError, StoreError, StoreLockedError
from spamfilter.learning.history import intact
from spamfilter.learning.lesson import pack_reading
from spamfilter.learning.rebuild import rebuild
from spamfilter.learning.replay import recount
from spamfilter.progress import Progress, no_progress
from spamfilter.store import transfer
from spamfilter.store.revision import Revision
from spamfilter.store.store import Store
from spamfilter.store.transfer import Row
from spamfilter.tokens.fields import TOKENIZER_VERSION

_ROWS_AT_ONCE = 1000
_NO_TOKENIZER = 0  # marks counts that are to be rebuilt before they are used


def export_store(
    store: Store,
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
                row["reading"] = intact(row["reading"])
                if row["reading"] is None or row["label"] not in ("spam", "ham"):
                    whose = f"{row['owner']}'s " if row["owner"] else ""
                    fault = f"{whose}lesson {row['id']} is damaged"
                    if on_damaged is None:
                        raise StoreCorruptError(f"{fault}; --skip-damaged exports the rest")
                    on_damaged(f"{fault}, and was left out")
                    continue
                lessons += 1
                progress("writing", 1, None)
            yield kind, row

    with store.writer.reading() as connection, closing(transfer.all_rows(connection)) as rows:
        write_export(sound(rows), file)
    return lessons


def import_store(
    store: Store,
    file: IO[bytes],
    name: str,
    replace: bool = False,
    workers: int = 1,
    progress: Progress = no_progress,
) -> int:
    """Make a store the same as an export, in one transaction. Return the number of lessons."""
    if store.reader.exists() and not replace:
        with store.writer.reading() as connection:
            _require_empty(store, connection)
    # The whole file is checked first, so that a bad one creates no store and a slow one locks none.
    with tempfile.TemporaryFile() as spool:
        models, lessons = _stage(read_export(file, name), name, spool, progress)
        with store.writer.transaction() as connection:
            if not replace:
                _require_empty(store, connection)
            had_mail = not transfer.is_empty(connection)
            transfer.remove_everything(connection)
            for kind, rows in _staged(spool):
                transfer.add_rows(connection, kind, rows)
            for owner, model in models.items():
                _recount(
                    Revision(store, connection, owner),
                    model,
                    workers,
                    lambda stage, done, _: progress(stage, done, lessons),
                )
    for owner in sorted(models):  # the shared model first, as the others are learned on top of it
        store.cache.expire(owner)
        if models[owner].get("tokenizer") != TOKENIZER_VERSION:
            rebuild(store, owner, workers, progress)
    if had_mail:
        with suppress(StoreLockedError):  # the import is done, and the next checkpoint erases it
            store.writer.scrub()
    return lessons


def _require_empty(store: Store, connection: Connection) -> None:
    if not transfer.is_empty(connection):
        raise StoreError(
            f"the store {store.address} is not empty; give --replace to discard what it holds"
        )


def _stage(
    rows: Iterable[tuple[str, Row]], name: str, spool: IO[bytes], progress: Progress
) -> tuple[dict[str, Row], int]:
    """Put rows in the spool. Return each owner's model, and the number of lessons."""
    models: dict[str, Row] = {}
    last_ids: Counter[str] = Counter()
    seen: set[int] = set()
    repeated = None
    lessons = 0
    for kind, group in groupby(rows, itemgetter(0)):
        keys = [column.name for column in transfer.KINDS[kind].primary_key]
        unique = [keys, ["owner", "identity"]] if kind == "lesson" else [keys]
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
            pickle.dump((kind, batch), spool)
            progress("reading", len(batch), None)
    if repeated:
        raise InputError(f"{name} is damaged: it holds the same {repeated} twice")
    for owner, last_id in last_ids.items():
        model = models.setdefault(owner, {})
        model["last_id"] = max(model.get("last_id", 0), last_id)
    return models, lessons


def _staged(spool: IO[bytes]) -> Iterator[tuple[str, list[Row]]]:
    size = spool.tell()
    spool.seek(0)
    while spool.tell() < size:
        yield pickle.load(spool)


def _recount(revision: Revision, model: Row, workers: int, progress: Progress) -> None:
    """Count an owner's lessons with the weights that they came with, so that no score changes."""
    ledger = revision.ledger
    revision.clear()
    revision.add(*recount(ledger.entries(), ledger.readings, workers, progress))
    revision.save()
    if model.get("tokenizer") != TOKENIZER_VERSION:
        model = model | {"tokenizer": _NO_TOKENIZER}
    transfer.restore_model(revision.connection, revision.owner, model)
