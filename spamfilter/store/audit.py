"""Whether the tables are all there, and agree with each other."""

from sqlalchemy import exists, func, inspect, select, true

from spamfilter.store.ledger import LABELS
from spamfilter.store.schema import lessons, metadata, models, readings
from spamfilter.store.transactions import Transaction


def missing_parts(transaction: Transaction) -> list[str]:
    """Return the tables, columns and indexes that this release needs and the store lacks."""
    found, missing = inspect(transaction.connection), []
    for name, table in metadata.tables.items():
        if not found.has_table(name):
            missing.append(f"table {name}")
            continue
        parts = {part["name"] for part in (*found.get_columns(name), *found.get_indexes(name))}
        missing += [f"column {column}" for column in table.columns if column.name not in parts]
        missing += [f"index {index.name}" for index in table.indexes if index.name not in parts]
    return missing


def ledger_faults(transaction: Transaction) -> list[str]:
    """Return the ways in which the ledger's tables contradict each other."""
    its_own = (readings.c.owner == lessons.c.owner) & (readings.c.id == lessons.c.block)
    is_known = (models.c.owner == lessons.c.owner) & (models.c.last_id >= lessons.c.id)
    unclaimed = select(readings.c.owner, readings.c.id).except_(
        select(lessons.c.owner, lessons.c.block)
    )
    tests = {
        "lessons without their text": (lessons, ~exists().where(its_own)),
        "texts without a lesson": (unclaimed.subquery(), true()),
        "lessons with an unknown label": (lessons, lessons.c.label.not_in(LABELS)),
        "lessons that no model knows of": (lessons, ~exists().where(is_known)),
    }
    found = {
        what: transaction.connection.scalar(select(func.count()).select_from(table).where(test))
        for what, (table, test) in tests.items()
    }
    return [f"{what}: {number}" for what, number in found.items() if number]
