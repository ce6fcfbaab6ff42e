"""Examining a store, which changes nothing, and repairing it. Only sound parts are relied on."""

import os
import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from datetime import date

import numpy as np

from spamfilter.errors import StoreCorruptError, StoreError, StoreMissingError, StoreVersionError
from spamfilter.learning.counting import Counted, recount, standing_marks
from spamfilter.learning.refitting import recent_checks
from spamfilter.learning.roles import Role, user_named
from spamfilter.learning.updating import rebuild
from spamfilter.models.counts import Counts, total
from spamfilter.models.model import Vocabulary
from spamfilter.results import MailboxHealth
from spamfilter.settings import Settings
from spamfilter.store import audit
from spamfilter.store.cache import snapshot_of
from spamfilter.store.database import Database
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.mailboxes import mailbox_health
from spamfilter.store.reader import REVISIONS, SHARED, State
from spamfilter.store.revision import revise
from spamfilter.store.schema import metadata
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction
from spamfilter.store.verdicts import judged_days, last_judged
from spamfilter.store.words import distinct_words
from spamfilter.system.parallel import Progress, no_progress
from spamfilter.system.terminal import when
from spamfilter.tokens.fields import TOKENIZER_VERSION
from spamfilter.upkeep import findings
from spamfilter.upkeep.findings import Finding
from spamfilter.upkeep.status import describe

# Yields its findings, and returns whether the checks after it can run.
Stage = Generator[Finding, None, bool]

REPAIR = "spamfilter doctor --repair"
MIN_RECENT = 5  # lessons; fewer say nothing of the server
QUIET = 24 * 3600  # seconds without a message, after which doctor asks why
_NAMED = 5  # things of one kind that a report names


def examine(
    settings: Settings, workers: int = 1, progress: Progress = no_progress
) -> Iterator[Finding]:
    """Yield a finding for each check, as it is made."""
    store = Store(settings)
    try:
        if (yield from _open(store)):
            with store.reading() as transaction:
                if (yield from _structure(transaction)):
                    yield from _models(transaction, workers, progress)
                    yield from _use(store, transaction, settings)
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


def repair(
    settings: Settings, workers: int = 1, progress: Progress = no_progress
) -> Iterator[Finding]:
    """Remove the lessons that cannot be read, and rebuild every model. Yield what was lost."""
    with closing(Store(settings)) as store:
        with store.writing() as transaction:
            owners = audit.mend_tables(transaction)
        for owner in owners:
            with revise(store, owner) as revision:
                entries = revision.ledger.entries(checked=False)
                lost = _unreadable(revision.ledger, entries)
                revision.ledger.remove(lost)
                revision.transaction.note_erasure()
                ids = (entry.id for entry in entries if isinstance(entry.id, int))
                revision.set(last_id=max([revision.model.last_id, *ids]))
            if lost:
                text = f"lost from {_model_of(owner)}: {_described(lost)}"
                yield Finding("repair", "note", text, "teach that mail again, if you have it")
            rebuild(store, owner, workers, progress)
        store.erase()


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
        text = f"{database} is in the older format {found}; it upgrades when it is next used"
        yield Finding("schema", "note", f"{text}, and was not examined further", REPAIR)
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
        fix = _start_again(database) if any("column " in part for part in missing) else REPAIR
        yield Finding("schema", "fault", f"missing: {', '.join(missing)}", fix)
        return False
    yield Finding("schema", "ok", f"format {REVISIONS[-1]}")
    if damage := database.damage(transaction.reader.driver):
        yield Finding(
            "integrity", "fault", f"the file is damaged: {damage}", _start_again(database)
        )
        return False
    if faults := audit.ledger_faults(transaction):
        yield Finding("integrity", "fault", "; ".join(faults), REPAIR)
        return False
    sound = "the file is sound, and " if database.path else ""
    yield Finding("integrity", "ok", f"{sound}the ledger's tables agree")
    return True


def _models(transaction: Transaction, workers: int, progress: Progress) -> Iterator[Finding]:
    """Count every owner's lessons again, and compare."""
    owners = sorted({SHARED, *transaction.reader.versions()})
    waiting = lessons = doubtful = 0
    problems: list[Finding] = []
    for owner in owners:
        ledger, state = Ledger(transaction, owner), transaction.reader.state(owner)
        entries = ledger.entries()
        problems += _problems(transaction, state, entries, workers, progress)
        waiting += len(ledger.pending())
        lessons += state.spam + state.ham
        if state.scale and not owner:
            scale = snapshot_of([state]).scale
            doubtful = sum(scale.contradicts(entry.label, entry.score) for entry in entries)
    problems.sort(key=lambda finding: finding.level != "fault")
    yield from problems[:_NAMED]
    if problems[_NAMED:]:
        yield problems[_NAMED]._replace(text=f"and {len(problems) - _NAMED:,} more models")
    if not problems:
        personal = f", in the shared model and {len(owners) - 1:,} personal" if owners[1:] else ""
        matched = "the one lesson" if lessons == 1 else f"all {lessons:,} lessons"
        yield Finding("counts", "ok", f"match {matched}{personal}")
    yield from findings.pending(waiting)
    if doubtful:
        text = f"{doubtful:,} contradicted by the other lessons, and so given little weight"
        yield Finding("labels", "note", text, "spamfilter history --doubtful")


def _problems(
    transaction: Transaction, state: State, entries: list[Entry], workers: int, progress: Progress
) -> Iterator[Finding]:
    """Yield the first thing that is wrong with one model."""
    ledger, name = Ledger(transaction, state.owner), _model_of(state.owner)
    if state.tokenizer > TOKENIZER_VERSION:
        yield Finding("counts", "fault", f"a newer release rebuilt {name}", "upgrade spamfilter")
        return
    counted = recount(entries, ledger.readings, workers, progress)
    read = {entry.id for entry in counted.entries}
    others = ledger.entries(checked=False) if len(read) < len(ledger) else []
    if lost := _unreadable(ledger, [entry for entry in others if entry.id not in read]):
        yield Finding("lessons", "fault", f"unreadable in {name}: {_described(lost)}", REPAIR)
    elif state.tokenizer < TOKENIZER_VERSION:
        text = f"the upgrade of {name} is under way, or starts with the next use"
        yield Finding("counts", "note", text, REPAIR)
    elif parts := _differences(transaction, state, counted):
        text = f"differ from the ledger in {name} ({', '.join(parts)})"
        yield Finding("counts", "fault", text, REPAIR)


def _use(store: Store, transaction: Transaction, settings: Settings) -> Iterator[Finding]:
    """Check what keeps a sound store from doing its work."""
    role = Role(settings.user and user_named(store, settings, settings.user), settings)
    yield findings.balance([transaction.reader.state(owner) for owner in role.layers])
    if names := sorted(n for n in transaction.reader.users() if settings.user_at(n) != n):
        text = f"the daemon never uses what is stored for {_some(names)}"
        fix = "for each name, `forget --everything`, and then teach that mail again"
        yield Finding("users", "note", text, fix)
    yield from map(_mailbox, mailbox_health(transaction, role.user, settings.watch))
    yield from _traffic(transaction, settings)
    yield from _authentication(transaction, settings, role)


def _authentication(transaction: Transaction, settings: Settings, role: Role) -> Iterator[Finding]:
    """Check that mail comes with the server's checks."""
    states = [transaction.reader.state(owner) for owner in (role.owner, SHARED)]
    servers = settings.authserv_id or states[0].authserv_id or states[1].authserv_id
    checked, recent = recent_checks(Ledger(transaction, role.owner), servers)
    text = f"{checked} of the last {recent} good lessons bear your server's authentication checks"
    if recent < MIN_RECENT:
        return
    if 2 * checked < recent:
        fix = "if the mail server is yours, have it add Authentication-Results; set authserv_id"
        yield Finding("checks", "note", f"only {text}, so senders cannot be verified", fix)
    else:
        yield Finding("checks", "ok", text)


def _traffic(transaction: Transaction, settings: Settings) -> Iterator[Finding]:
    fix = "see that the mail server asks the daemon, or that the watcher runs"
    if moment := last_judged(transaction):
        last, is_recent = when(moment), moment > time.time() - QUIET
    elif days := judged_days(transaction, None):  # the record is off, or has expired
        last, is_recent = days[-1].day, days[-1].day >= when(time.time() - QUIET)[:10]
    else:
        if settings.serve.addresses or settings.watch.mailboxes:
            yield Finding("traffic", "note", "no message has been judged yet", fix)
        return
    text = f"the last message was judged on {last}"
    yield Finding("traffic", "ok", text) if is_recent else Finding("traffic", "note", text, fix)


def _mailbox(health: MailboxHealth) -> Finding:
    text = f"{health.mailbox}: {describe(health)}"
    if health.is_overdue:
        fix = "start the watcher or mend the error; `spamfilter setup --remove` ends the watching"
        return Finding("mailbox", "fault", text, fix)
    if not health.checked_at:
        return Finding("mailbox", "note", text, "spamfilter watch")
    return Finding("mailbox", "note" if health.error else "ok", text)


def _unreadable(ledger: Ledger, entries: Sequence[Entry]) -> list[Entry]:
    readable = set(ledger.readable(entries))
    return [entry for entry in entries if entry not in readable]


def _model_of(owner: str) -> str:
    return f"{owner}'s model" if owner else "the shared model"


def _described(lessons: Sequence[Entry]) -> str:
    """Say enough of some lessons for their mail to be found again."""
    ids = f"ids {lessons[0].id} to {lessons[-1].id}" if lessons[1:] else f"id {lessons[0].id}"
    sound = [entry for entry in lessons if entry.is_sound and 0 <= entry.taught_at < 1 << 35]
    kinds = Counter(
        f"{entry.label} taught by {entry.teacher} on {date.fromtimestamp(entry.taught_at)}"
        for entry in sound
    )
    counts = [f"{number:,} {kind}" for kind, number in kinds.items()]
    size = f"{len(lessons):,} lessons" if lessons[1:] else "1 lesson"
    return f"{size}, {ids} ({_some(counts)})" if counts else f"{size}, {ids}"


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

    def totals() -> bool:
        return findings.totals_agree(state, Ledger(transaction, state.owner).totals())

    differences = []
    for agrees in (weights, words, vocabulary, totals):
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
