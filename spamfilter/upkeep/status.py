"""A store's vital figures, and whether mail is reaching the filter."""

import time
from collections.abc import Iterator

from spamfilter.learning.marking import recent_checks
from spamfilter.learning.roles import Role
from spamfilter.results import MailboxHealth, Status
from spamfilter.settings import Settings
from spamfilter.store.judged import judged_days
from spamfilter.store.ledger import Ledger
from spamfilter.store.mailboxes import mailbox_health
from spamfilter.store.reader import SHARED
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction
from spamfilter.store.verdicts import last_judged
from spamfilter.upkeep.findings import Finding

MIN_RECENT = 5  # lessons; fewer say nothing of the server
QUIET = 24 * 3600  # seconds without a message, after which doctor asks why


def read_status(store: Store, settings: Settings, role: Role, missing: str | None) -> Status:
    """Return the figures of the model that a role's lessons go to."""
    location = str(store.database)
    if not store.format():
        return Status(location, 0, 0, 0, 0, None, None, None, missing)
    with store.reading() as transaction:
        ledger, state = Ledger(transaction, role.owner), transaction.reader.state(role.owner)
        pending = len(ledger) - state.spam - state.ham
        size = store.database.size(transaction.reader.driver)
        times = *ledger.first_and_last(), state.retrained_at
        days = judged_days(transaction, role.user)
        mailboxes = tuple(mailbox_health(transaction, role.user, settings.watch))
    return Status(location, state.spam, state.ham, pending, size, *times, missing, days, mailboxes)


def describe(health: MailboxHealth) -> str:
    """Say how the watching of a mailbox is going."""
    parts = ["overdue"] if health.is_overdue else []
    last = _minute(health.checked_at) if health.checked_at else "never"
    parts.append(f"last good check {last}")
    if health.error and health.failed_at:
        parts.append(f"failed on {_minute(health.failed_at)}: {health.error}")
    return "; ".join(parts)


def activity(transaction: Transaction, settings: Settings, role: Role) -> Iterator[Finding]:
    """Check that the watchers run, and that mail comes with the server's checks."""
    yield from map(_mailbox, mailbox_health(transaction, role.user, settings.watch))
    yield from _traffic(transaction, settings)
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
        when, is_recent = _minute(moment), moment > time.time() - QUIET
    elif days := judged_days(transaction, None):  # the record is off, or has expired
        when, is_recent = days[-1].day, days[-1].day >= _minute(time.time() - QUIET)[:10]
    else:
        if settings.serve.addresses or settings.watch.mailboxes:
            yield Finding("traffic", "note", "no message has been judged yet", fix)
        return
    text = f"the last message was judged on {when}"
    yield Finding("traffic", "ok", text) if is_recent else Finding("traffic", "note", text, fix)


def _mailbox(health: MailboxHealth) -> Finding:
    text = f"{health.mailbox}: {describe(health)}"
    if health.is_overdue:
        fix = "start the watcher or mend the error; `spamfilter setup --remove` ends the watching"
        return Finding("mailbox", "fault", text, fix)
    if not health.checked_at:
        return Finding("mailbox", "note", text, "spamfilter watch")
    return Finding("mailbox", "note" if health.error else "ok", text)


def _minute(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
