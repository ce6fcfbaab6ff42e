"""A full examination of a store, which changes nothing. A check runs only if it can be trusted."""

import os
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from spamfilter.errors import StoreCorruptError, StoreError, StoreMissingError, StoreVersionError
from spamfilter.learning.counting import Counted, recount, standing_marks
from spamfilter.learning.roles import Role
from spamfilter.mail.packing import intact
from spamfilter.models.counts import Counts, total
from spamfilter.models.snapshot import Vocabulary
from spamfilter.settings import Settings
from spamfilter.store import audit
from spamfilter.store.cache import snapshot_of
from spamfilter.store.database import Database
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.reader import REVISIONS, SHARED, State
from spamfilter.store.schema import metadata
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction
from spamfilter.store.words import distinct_words
from spamfilter.system.progress import Progress, no_progress
from spamfilter.tokens.fields import TOKENIZER_VERSION
from spamfilter.upkeep import findings
from spamfilter.upkeep.findings import Finding

# Yields its findings, and returns whether the checks after it can run.
Stage = Generator[Finding, None, bool]

_RETRAIN = "spamfilter retrain"
_UPGRADE = "upgrade spamfilter"
_SALVAGE = "spamfilter export --skip-damaged FILE && spamfilter import --replace FILE"
_NAMED = 5  # owners or lessons in one finding


def examine(
    settings: Settings, workers: int = 1, progress: Progress = no_progress
) -> Iterator[Finding]:
    """Yield a finding for each check, as it is made."""
    store, layers = Store(settings), Role(settings.user, settings.teachers).layers
    try:
        if (yield from _open(store)):
            with store.reading() as transaction:
                if (yield from _structure(transaction)):
                    yield from _models(transaction, workers, progress)
                    yield findings.balance([transaction.reader.state(each) for each in layers])
    except StoreMissingError as error:
        fix = "name the right store with --db, or create this one with `spamfilter train`"
        yield Finding("store", "fault", error.cause, fix)
    except StoreCorruptError as error:
        fix = f"check the path; if it is right, {_start_again(store.database)}"
        yield Finding("integrity", "fault", error.cause, fix)
    except StoreError as error:
        check = "schema" if isinstance(error, StoreVersionError) else "store"
        yield Finding(check, "fault", error.cause, error.fix or "see the database's own log")
    finally:
        store.close()


def _start_again(database: Database) -> str:
    aside = "move the store aside, with its -wal and -shm files"
    return (
        "save what you can with `spamfilter export --skip-damaged FILE`;"
        f" {aside if database.path else 'point --db at a new database'}; then"
        " `spamfilter import` that file or your last backup, or train again"
    )


def _open(store: Store) -> Stage:
    database, path = store.database, store.database.path or ""
    about_file = findings.file_permissions(path) if os.path.isfile(path) else []
    if about_file and not os.access(path, os.R_OK | os.W_OK):
        yield from about_file
        return False
    try:
        store.require()
        yield Finding("store", "ok", str(database))
    finally:
        yield from about_file
    if (found := store.format()) != REVISIONS[-1]:
        text = f"{database} is in the older format {found}, and was not examined further"
        yield Finding("schema", "note", text, "any other command migrates it, such as `status`")
        return False
    with store.peek() as reader:
        try:
            role = database.check_rights(reader.driver, list(metadata.tables))
        except StoreError as error:
            yield Finding("permissions", "fault", error.cause, error.fix)
            return False
    if role:
        yield Finding("permissions", "ok", f"{role} may read and change every table")
    return True


def _structure(transaction: Transaction) -> Stage:
    database = transaction.reader.database
    if missing := audit.missing_parts(transaction):
        yield Finding("schema", "fault", f"missing: {', '.join(missing)}", _start_again(database))
        return False
    yield Finding("schema", "ok", f"format {REVISIONS[-1]}")
    if damage := database.damage(transaction.reader.driver):
        yield Finding(
            "integrity", "fault", f"the file is damaged: {damage}", _start_again(database)
        )
        return False
    if faults := audit.ledger_faults(transaction):
        yield Finding("integrity", "fault", "; ".join(faults), _SALVAGE)
        return False
    sound = "the file is sound, and " if database.path else ""
    yield Finding("integrity", "ok", f"{sound}the ledger's tables agree")
    return True


def _models(transaction: Transaction, workers: int, progress: Progress) -> Iterator[Finding]:
    """Count every owner's lessons again, and compare."""
    owners = sorted({SHARED, *transaction.reader.versions()})
    waiting = lessons = doubtful = 0
    older: list[str] = []
    newer: list[str] = []
    wrong, damaged = [], []
    for owner in owners:
        ledger, state = Ledger(transaction, owner), transaction.reader.state(owner)
        totals = ledger.totals()
        name = f"{owner}'s model" if owner else "the shared model"
        waiting += totals.pending
        lessons += totals.spam + totals.ham
        if state.tokenizer != TOKENIZER_VERSION:
            (newer if state.tokenizer > TOKENIZER_VERSION else older).append(name)
            continue
        try:
            entries = ledger.entries()
            counted = recount(
                entries, ledger.readings, workers, lambda s, n, _: progress(s, n, None)
            )
        except StoreCorruptError:
            if not (ids := _unreadable(ledger, ledger.entries(checked=False))):
                raise
        else:
            ids = _unreadable(ledger, [entry for entry in entries if entry.weight is None])
            scale = snapshot_of([state]).scale
            if state.scale and not owner:
                doubtful = sum(scale.contradicts(entry.label, entry.score) for entry in entries)
            parts = _differences(transaction, state, counted)
            parts += [] if findings.totals_agree(state, totals) else ["message totals"]
            wrong += [f"{name} ({', '.join(parts)})"] if parts else []
        damaged += [f"{number} in {name}" for number in ids]

    if damaged:
        yield Finding("lessons", "fault", f"unreadable: lesson {_some(damaged)}", _SALVAGE)
    if wrong:
        yield Finding("counts", "fault", f"differ from the ledger in {_some(wrong)}", _RETRAIN)
    if newer:
        yield Finding("counts", "fault", f"a newer release rebuilt {_some(newer)}", _UPGRADE)
    if older:
        text = f"the upgrade of {_some(older)} is under way, or starts with the next use"
        yield Finding("counts", "note", text, _RETRAIN)
    if not (damaged or wrong or newer or older):
        personal = f", in the shared model and {len(owners) - 1:,} personal" if owners[1:] else ""
        matched = "the one lesson" if lessons == 1 else f"all {lessons:,} lessons"
        yield Finding("counts", "ok", f"match {matched}{personal}")
    yield from findings.pending(waiting)
    if doubtful:
        text = f"{doubtful:,} contradicted by the other lessons, and so given little weight"
        yield Finding("labels", "note", text, "spamfilter history --doubtful")


def _unreadable(ledger: Ledger, entries: Sequence[Entry]) -> list[int]:
    return [e.id for e, data in ledger.with_readings(entries) if not (e.is_sound and intact(data))]


def _differences(transaction: Transaction, state: State, counted: Counted) -> list[str]:
    """Return the parts of a stored model that are not what its lessons add up to."""
    reader = transaction.reader

    def weights() -> bool:
        pages = reader.pages(state)
        # A cold start asks for pages by number, so each key must also be on its own page.
        is_paged = _same(pages, reader.pages(state, pages.keys))
        del pages  # a large model is not held three times over
        due = total([counted.change, standing_marks(transaction, state.owner)])
        return is_paged and _same(reader.weights(state), due)

    def words() -> bool:
        distinct = 0
        for due, _ in counted.words:
            if not _same(reader.words(state.owner, due.keys), due):
                return False
            distinct += len(due)
        return distinct == distinct_words(transaction, state.owner)

    def vocabulary() -> bool:
        stored, due = reader.vocabulary(state), Vocabulary()
        for counts, _ in counted.words:
            due = due.after(np.zeros_like(counts.rows), counts.rows)
        same_sums = np.array_equal(stored.occurrences, due.occurrences)
        return same_sums and _same(stored.histogram, due.histogram)

    differences = []
    for agrees in (weights, words, vocabulary):
        try:
            is_right = agrees()
        except StoreCorruptError:
            is_right = False
        differences += [] if is_right else [agrees.__name__]
    return differences


def _same(one: Counts, other: Counts) -> bool:
    return np.array_equal(one.keys, other.keys) and np.array_equal(one.rows, other.rows)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
    return ", ".join(names[:_NAMED]) + more
