"""Runs the migrations, for the product itself and for `alembic upgrade head`.

By hand, the store is `-x db=PATH_OR_URL`, or else the one that `spamfilter` would use.
"""

import os

from alembic import context
from sqlalchemy import Connection

from spamfilter.settings.file import load_settings
from spamfilter.store import mailbox_schema
from spamfilter.store.address import Address
from spamfilter.store.writer import migrating


def migrate(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=mailbox_schema.metadata)
    context.run_migrations()


if "connection" in context.config.attributes:
    migrate(context.config.attributes["connection"])
else:
    named = context.get_x_argument(as_dictionary=True).get("db")
    settings = load_settings(os.environ.get("SPAMFILTER_CONFIG")).overridden(named, None, None)
    with migrating(Address.parse(settings.db or "")) as connection:
        migrate(connection)
