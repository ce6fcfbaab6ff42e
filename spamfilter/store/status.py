"""A store's vital figures, through the light read path."""

import os

from spamfilter.results import Status
from spamfilter.store.reader import Reader

_TIME = "SELECT taught_at FROM lessons WHERE owner = models.owner ORDER BY id {} LIMIT 1"
_FIGURES = f"""
    SELECT spam, ham, (SELECT count(*) FROM lessons WHERE owner = models.owner) - spam - ham,
        ({_TIME.format("ASC")}), ({_TIME.format("DESC")}), retrained_at
    FROM models WHERE owner = ?
"""
_POSTGRES_SIZE = """
    SELECT sum(pg_total_relation_size(quote_ident(tablename))) FROM pg_tables
    WHERE schemaname = current_schema()
"""


def read_status(reader: Reader, owner: str, missing: str | None) -> Status:
    """Return the figures of one owner's model."""
    address = reader.address
    rows, size = [], 0
    if reader.exists():
        rows = reader.query(_FIGURES, owner)
        if address.is_postgres:
            size = int(reader.query(_POSTGRES_SIZE)[0][0])
        else:
            files = (address.target, f"{address.target}-wal")
            size = sum(map(os.path.getsize, filter(os.path.exists, files)))
    spam, ham, pending, first, last, retrained = rows[0] if rows else (0, 0, 0, None, None, None)
    return Status(str(address), spam, ham, pending, size, first, last, retrained, missing)
