"""The `senders` table, within a transaction."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, delete, select

from spamfilter.store.schema import senders
from spamfilter.store.transactions import Transaction

LISTS = ("allow", "block")
FOR_SITE = "site "  # begins the kind of what a user's sent mail has taught the whole site
_PER_QUERY = 500


class Known(NamedTuple):
    """A row of `senders`, which explains the columns."""

    owner: str
    kind: str
    digest: int
    entry: str | None
    added_at: int


def known_senders(
    transaction: Transaction,
    owner: str | None = None,
    kinds: Sequence[str] = (),
    digests: Sequence[int] | None = None,
    before: int | None = None,
) -> Iterator[Known]:
    """Yield all the rows, or those that match whatever is given."""
    tests: list[ColumnElement[bool]] = [senders.c.digest.between(0, (1 << 48) - 1)]
    tests += [] if owner is None else [senders.c.owner == owner]
    tests += [senders.c.kind.in_(kinds)] if kinds else []
    tests += [senders.c.added_at < before] if before else []
    query = select(senders).where(*tests)
    if digests is None:
        yield from map(Known._make, transaction.connection.execute(query))
    for start in range(0, len(digests or ()), _PER_QUERY):
        some = senders.c.digest.in_((digests or ())[start : start + _PER_QUERY])
        yield from map(Known._make, transaction.connection.execute(query.where(some)).all())


def replace_senders(transaction: Transaction, old: Sequence[Known], new: Sequence[Known]) -> None:
    """Delete some rows, and add others."""
    if old:
        matches = (column == bindparam(f"its_{column.name}") for column in senders.primary_key)
        keys = [{"its_owner": o.owner, "its_kind": o.kind, "its_digest": o.digest} for o in old]
        transaction.connection.execute(delete(senders).where(*matches), keys)
    transaction.insert(senders, new)
