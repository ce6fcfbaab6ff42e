"""Copying a whole store out to a file, and in from one."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import groupby, islice
from operator import itemgetter
from typing import IO

import zstandard

from spamfilter.errors import InputError, StoreCorruptError, StoreError, StoreLockedError
from spamfilter.learning.counting import apply, recount, start_afresh
from spamfilter.learning.upgrade import upgrade
from spamfilter.mail.packing import intact, pack_reading
from spamfilter.settings import Settings
from spamfilter.store import transfer
from spamfilter.store.ledger import Entry
from spamfilter.store.revision import Revision
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction
from spamfilter.store.transfer import Row
from spamfilter.store.verdicts import refresh_texts
from spamfilter.system.parallel import Progress, no_progress
from spamfilter.system.scratch import Place, ScratchFile
from spamfilter.tokens.fields import TOKENIZER_VERSION
from spamfilter.upkeep.export_format import read_export, write_export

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
        write_export(sound(rows), file)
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
        models, batches, lessons = _stage(read_export(file, name), name, scratch, progress)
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
