"""A full examination of a store, which changes nothing. A check runs only if it can be trusted."""

import os
from collections.abc import Generator, Iterator, Sequence
from functools import partial

import numpy as np

from spamfilter.errors import StoreCorruptError, StoreError, StoreVersionError
from spamfilter.filter import SpamFilter
from spamfilter.health import findings
from spamfilter.health.findings import Finding
from spamfilter.learning.history import intact
from spamfilter.learning.replay import CHUNK, Counted, recount
from spamfilter.models.counts import Counts
from spamfilter.models.textbook import Vocabulary
from spamfilter.progress import Progress, no_progress
from spamfilter.serve.probe import Daemon, probe
from spamfilter.settings import Settings
from spamfilter.store import audit
from spamfilter.store.ledger import Entry
from spamfilter.store.reader import REVISIONS, SHARED, Reader, State
from spamfilter.tokens.fields import TOKENIZER_VERSION

# Yields its findings, and returns whether the checks after it can run.
Stage = Generator[Finding, None, bool]

_RETRAIN = "spamfilter retrain"
_UPGRADE = "upgrade spamfilter"
_SALVAGE = "spamfilter export --skip-damaged FILE && spamfilter import --replace FILE"
_START_AGAIN = (
    "save what you can with `spamfilter export --skip-damaged FILE`; {}; then"
    " `spamfilter import` that file or your last backup, or train again"
)
_NAMED = 5  # owners or lessons in one finding


def examine(
    spam_filter: SpamFilter, workers: int = 1, progress: Progress = no_progress
) -> Iterator[Finding]:
    """Yield a finding for each check, as it is made."""
    reader = spam_filter.store.reader
    try:
        if (yield from _open(reader)):
            with reader.snapshot():
                audit.take_time(reader)
                if (yield from _structure(reader)):
                    yield from _models(reader, workers, progress)
                    owners = dict.fromkeys((SHARED, spam_filter.user or SHARED))
                    yield findings.balance([reader.state(owner) for owner in owners])
    except StoreVersionError as error:
        yield Finding("schema", "fault", _cause(error), _UPGRADE)
    except StoreCorruptError as error:
        fix = f"check the path; if it is right, {_start_again(reader)}"
        yield Finding("integrity", "fault", _cause(error), fix)
    except StoreError as error:
        _, _, advice = str(error).partition("; ")
        usual = "check that the server runs, and the URL's host, database, role and password"
        if not reader.address.is_postgres:
            usual = "check the path, its permissions and its disk"
        yield Finding("store", "fault", _cause(error), advice or usual)
    yield _daemon(spam_filter.settings, spam_filter.location)


def _cause(error: StoreError) -> str:
    """Return an error without its advice."""
    return str(error).partition("; ")[0]


def _start_again(reader: Reader) -> str:
    if reader.address.is_postgres:
        return _START_AGAIN.format("point --db at a new database")
    return _START_AGAIN.format("move the store aside, with its -wal and -shm files")


def _open(reader: Reader) -> Stage:
    address = reader.address
    absent = Finding(
        "store",
        "fault",
        f"nothing has been learned at {address}",
        "name the right store with --db, or create this one with `spamfilter train`",
    )
    about_file: list[Finding] = []
    if not address.is_postgres:
        try:
            os.stat(address.target)
        except FileNotFoundError:
            yield absent
            return False
        except OSError as error:
            raise address.fault(error) from None
        if not os.path.isfile(address.target):
            yield Finding("store", "fault", f"{address} is not a file", "name a file with --db")
            return False
        about_file = findings.file_permissions(address.target)
        if not os.access(address.target, os.R_OK | os.W_OK):
            yield from about_file
            return False
    try:
        # Opening a Reader would migrate it.
        if (found := audit.stored_format(address)) in REVISIONS[:-1]:
            text = f"{address} is in the older format {found}, and was not examined further"
            yield Finding("schema", "note", text, "any other command migrates it, such as `status`")
            return False
        exists = reader.exists()
        yield Finding("store", "ok", str(address)) if exists else absent
    except StoreError:
        yield from about_file
        raise
    yield from about_file
    if exists and address.is_postgres:
        return (yield from _privileges(reader))
    return exists


def _privileges(reader: Reader) -> Stage:
    role, closed = audit.closed_tables(reader)
    if closed:
        tables = ", ".join(closed)
        grant = f"GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO {role}"
        yield Finding("permissions", "fault", f"{role} may not read and change {tables}", grant)
    elif audit.is_read_only(reader):
        fix = "connect to the primary server, with default_transaction_read_only off"
        yield Finding("permissions", "fault", "the database is read-only", fix)
    else:
        yield Finding("permissions", "ok", f"{role} may read and change every table")
    return not closed


def _structure(reader: Reader) -> Stage:
    if missing := audit.missing_parts(reader):
        yield Finding("schema", "fault", f"missing: {', '.join(missing)}", _start_again(reader))
        return False
    yield Finding("schema", "ok", f"format {REVISIONS[-1]}")
    is_file = not reader.address.is_postgres
    if is_file and (damage := audit.file_damage(reader)):
        yield Finding("integrity", "fault", f"the file is damaged: {damage}", _start_again(reader))
        return False
    if faults := audit.ledger_faults(reader):
        yield Finding("integrity", "fault", "; ".join(faults), _SALVAGE)
        return False
    sound = "the file is sound, and " if is_file else ""
    yield Finding("integrity", "ok", f"{sound}the ledger's tables agree")
    return True


def _models(reader: Reader, workers: int, progress: Progress) -> Iterator[Finding]:
    """Count every owner's lessons again, and compare."""
    owners = [SHARED, *reader.users()]
    waiting = lessons = 0
    older: list[str] = []
    newer: list[str] = []
    wrong, damaged = [], []
    for owner in owners:
        state, totals = reader.state(owner), audit.totals(reader, owner)
        name = f"{owner}'s model" if owner else "the shared model"
        waiting += totals.pending
        lessons += totals.spam + totals.ham
        if state.tokenizer not in (None, TOKENIZER_VERSION):
            (newer if (state.tokenizer or 0) > TOKENIZER_VERSION else older).append(name)
            continue
        entries = audit.entries(reader, owner)
        try:
            counted = recount(
                entries,
                partial(audit.readings, reader),
                workers,
                lambda stage, done, _: progress(stage, done, None),
            )
        except StoreCorruptError:
            if not (ids := _unreadable(reader, entries)):
                raise
        else:
            ids = _unreadable(reader, [entry for entry in entries if entry.weight is None])
            parts = _differences(reader, state, counted)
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
        text = f"the tokenizer has changed, so the next use rebuilds {_some(older)}"
        yield Finding("counts", "note", text, _RETRAIN)
    if not (damaged or wrong or newer or older):
        personal = f", in the shared model and {len(owners) - 1:,} personal" if owners[1:] else ""
        yield Finding("counts", "ok", f"match all {lessons:,} lessons{personal}")
    yield from findings.pending(waiting)


def _unreadable(reader: Reader, entries: Sequence[Entry]) -> list[int]:
    chunks = (entries[start : start + CHUNK] for start in range(0, len(entries), CHUNK))
    return [
        entry.id
        for chunk in chunks
        for entry, data in zip(chunk, audit.readings(reader, chunk), strict=True)
        if intact(data) is None
    ]


def _differences(reader: Reader, state: State, counted: Counted) -> list[str]:
    """Return the parts of a stored model that are not what its lessons add up to."""

    def weights() -> bool:
        pages = reader.pages(state)
        # A cold start asks for pages by number, so each key must also be on its own page.
        is_paged = _same(pages, reader.pages(state, pages.keys))
        del pages  # a large model is not held three times over
        return is_paged and _same(reader.weights(state), counted.change)

    def words() -> bool:
        total = 0
        for due, _ in counted.words:
            if not _same(reader.words(state.owner, due.keys), due):
                return False
            total += len(due)
        return total == audit.distinct_words(reader, state.owner)

    def vocabulary() -> bool:
        stored, due = reader.vocabulary(state), Vocabulary.empty()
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


def _daemon(settings: Settings, location: str) -> Finding:
    found = probe(settings)
    text = f"{found.value} ({settings.serve.spamd})" if settings.serve.spamd else found.value
    if found is Daemon.SAME_STORE:
        return Finding("daemon", "ok", text)
    if found is Daemon.OTHER_STORE:
        fix = f"restart the daemon with --db {location}, or use its store for training too"
        return Finding("daemon", "fault", text, fix)
    advice = {
        Daemon.NOT_CONFIGURED: "if you run a daemon, give its address as `doctor --spamd ADDR`",
        Daemon.ABSENT: "if you want one, start `spamfilter serve`",
        Daemon.FORBIDDEN: "run doctor as the daemon's user, or in the socket's group",
    }
    return Finding("daemon", "note", text, advice.get(found))
