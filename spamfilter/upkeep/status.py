"""A store's vital figures."""

from spamfilter.results import Status
from spamfilter.store.judged import judged_days
from spamfilter.store.ledger import Ledger
from spamfilter.store.store import Store


def read_status(store: Store, owner: str, user: str | None, missing: str | None) -> Status:
    """Return the figures of one owner's model."""
    location = str(store.database)
    if not store.format():
        return Status(location, 0, 0, 0, 0, None, None, None, missing)
    with store.reading() as transaction:
        ledger, state = Ledger(transaction, owner), transaction.reader.state(owner)
        pending = len(ledger) - state.spam - state.ham
        size = store.database.size(transaction.reader.driver)
        times = *ledger.first_and_last(), state.retrained_at
        days = judged_days(transaction, user)
    return Status(location, state.spam, state.ham, pending, size, *times, missing, days)
