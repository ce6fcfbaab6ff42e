"""Everything that one owner has in the store."""

from sqlalchemy import Connection, delete

from spamfilter.store import mailbox_schema, schema

# Importing the watcher's tables adds them to the shared metadata.
TABLES = mailbox_schema.watched_mailboxes.metadata.sorted_tables


def remove_owner(connection: Connection, owner: str) -> int:
    """Delete an owner's rows from every table, and return how many lessons there were."""
    deleted = {
        table: connection.execute(delete(table).where(table.c.owner == owner)).rowcount
        for table in TABLES
    }
    return deleted[schema.lessons]
