"""Keep a record of verdicts, and each mailbox's health."""

import sqlalchemy as sa
from alembic import op

from spamfilter.store.mailboxes import upgraded_row

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("models", sa.Column("authserv_id", sa.Text(), nullable=False, server_default=""))
    op.drop_column("lessons", "forged")  # a reading now holds its checks
    _upgrade_the_watcher()
    _add_the_verdicts()


def _upgrade_the_watcher() -> None:
    def create(name: str, *columns: sa.Column) -> sa.Table:
        keys = (sa.Column(key, sa.Text(), primary_key=True) for key in ("owner", "mailbox"))
        return op.create_table(name, *keys, *columns, sqlite_with_rowid=False)

    create(
        "announced_moves",
        sa.Column("identity", sa.LargeBinary(), primary_key=True),
        sa.Column("to_junk", sa.Boolean(), nullable=False),
        sa.Column("moved_at", sa.BigInteger(), nullable=False),
    )
    create(
        "mailbox_checks",
        sa.Column("checked_at", sa.BigInteger()),
        sa.Column("tried_at", sa.BigInteger(), nullable=False),
        sa.Column("every", sa.BigInteger()),
        sa.Column("error", sa.Text()),
    )
    states = create(
        "watched_states",
        sa.Column("message", sa.LargeBinary(), primary_key=True),
        sa.Column("side", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("since", sa.BigInteger()),
        sa.Column("filing", sa.Text()),
        sa.Column("decision", sa.Text(), nullable=False),
        sa.Column("copies", sa.Integer(), nullable=False),
        sa.Column("copies_across", sa.Integer(), nullable=False),
        sa.Column("copies_kept", sa.Integer(), nullable=False),
        sa.Column("signs", sa.Integer(), nullable=False),
        sa.Column("is_sent", sa.Boolean(), nullable=False),
        sa.Column("alias", sa.LargeBinary()),
        sa.Column("arrived_at", sa.BigInteger()),
        sa.Column("size", sa.BigInteger()),
    )
    query = sa.text("SELECT * FROM watched_messages")
    with op.get_bind().execute(query, execution_options={"yield_per": 1000}) as old:
        for rows in old.mappings().partitions(1000):
            op.bulk_insert(states, [upgraded_row("message", dict(row)) for row in rows])
    op.drop_table("watched_messages")
    op.alter_column("watched_mailboxes", "since", new_column_name="new_from")
    op.alter_column("watched_mailboxes", "horizon", new_column_name="last_old_copy")


def _add_the_verdicts() -> None:
    row_id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    texts = "rule reasons sender name standing standing_reason subject message_id queue_id place"
    op.create_table(
        "verdicts",
        sa.Column("id", row_id, primary_key=True, autoincrement=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("judged_at", sa.BigInteger(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("probability", sa.Double(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts.split()),
        sa.Column("identity", sa.LargeBinary(), nullable=False),
        sa.Column("reviewed", sa.Text(), nullable=False),
    )
    op.create_index("verdicts_by_owner", "verdicts", ["owner", "id", "verdict"])
    op.create_index("verdicts_by_verdict", "verdicts", ["verdict", "id", "owner"])
    junked = sa.text("verdict = 'spam'")
    op.create_index(
        "verdicts_by_doubt",
        "verdicts",
        ["verdict", "probability", "id", "owner"],
        sqlite_where=junked,
        postgresql_where=junked,
    )
    op.create_table(
        "verdict_texts",
        sa.Column("block", row_id, primary_key=True, autoincrement=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("grams", sa.LargeBinary(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
