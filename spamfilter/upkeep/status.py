"""A store's vital figures, and how its watchers are doing."""

from spamfilter.learning.roles import Role
from spamfilter.results import MailboxHealth, Status
from spamfilter.settings import Settings
from spamfilter.store.ledger import Ledger
from spamfilter.store.mailboxes import mailbox_health
from spamfilter.store.store import Store
from spamfilter.store.verdicts import judged_days
from spamfilter.system.terminal import when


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
    parts.append(f"last good check {when(health.checked_at)}")
    if health.error and health.failed_at:
        parts.append(f"failed on {when(health.failed_at)}: {health.error}")
    return "; ".join(parts)
