"""Runs the migrations, for the product itself and for `alembic upgrade head`.

By hand, the store is `-x db=PATH_OR_URL`, or else the one that `spamfilter` would use.
"""

import os

from alembic import context

from spamfilter import load_settings
from spamfilter.store.schema import metadata
from spamfilter.store.store import database_at
from spamfilter.store.transactions import Transaction, migrating


def migrate(transaction: Transaction) -> None:
    table, _ = transaction.reader.version_table()
    context.configure(transaction.connection, target_metadata=metadata, version_table=table)
    context.run_migrations()


if "transaction" in context.config.attributes:
    migrate(context.config.attributes["transaction"])
else:
    named = context.get_x_argument(as_dictionary=True).get("db")
    settings = load_settings(os.environ.get("SPAMFILTER_CONFIG")).overridden(named, None, None)
    with migrating(database_at(settings.db or ""), settings.lock_timeout) as transaction:
        migrate(transaction)
