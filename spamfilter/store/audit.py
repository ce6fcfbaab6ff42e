"""Whether the tables are all there, and agree with each other; and mending them if not."""

from sqlalchemy import delete, exists, func, inspect, select, true, tuple_

from spamfilter.errors import StoreCorruptError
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
    found["models whose totals cannot be read"] = len(_unreadable_models(transaction))
    return [f"{what}: {number}" for what, number in found.items() if number]


def mend_tables(transaction: Transaction) -> list[str]:
    """Create what tables and indexes are missing, and drop the rows that serve no lesson.

    Return the owners of the models, which must then be rebuilt.
    """
    connection = transaction.connection
    metadata.create_all(connection)
    for index in (index for table in metadata.tables.values() for index in table.indexes):
        index.create(connection, checkfirst=True)
    claimed = select(lessons.c.owner, lessons.c.block)
    connection.execute(delete(readings).where(tuple_(*readings.primary_key).not_in(claimed)))
    owners = sorted(connection.scalars(select(lessons.c.owner).union(select(models.c.owner))))
    connection.execute(delete(models).where(models.c.owner.in_(_unreadable_models(transaction))))
    return owners


def _unreadable_models(transaction: Transaction) -> list[str]:
    owners = []
    for owner in transaction.connection.scalars(select(models.c.owner)).all():
        try:
            transaction.reader.state(owner)
        except StoreCorruptError:
            owners.append(owner)
    return owners
