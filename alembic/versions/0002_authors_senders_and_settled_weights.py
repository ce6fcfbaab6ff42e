"""Give each author their own lessons, know senders, count verdicts, and settle the weights."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("bounded", "forged"):
        flag = sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        op.add_column("lessons", flag)
    op.add_column("lessons", sa.Column("replaced", sa.Text(), nullable=True))
    op.add_column("lessons", sa.Column("cap", sa.Integer(), nullable=True))
    for name, kind in (("block", sa.BigInteger), ("line", sa.Integer)):
        op.add_column("lessons", sa.Column(name, kind(), nullable=False, server_default="0"))
    op.execute("UPDATE lessons SET block = id")  # each reading so far is a block of one line
    op.drop_index("lessons_by_identity", "lessons")
    op.create_index("lessons_by_identity", "lessons", ["owner", "identity", "author"], unique=True)
    by_a_user = sa.text("author != ''")
    op.create_index(
        "lessons_by_user",
        "lessons",
        ["owner", "author", "label", "id"],
        sqlite_where=by_a_user,
        postgresql_where=by_a_user,
    )
    op.add_column("models", sa.Column("middle", sa.Double(), nullable=False, server_default="0"))
    with op.batch_alter_table("models") as table:
        for name in ("upsets", "run", "undo"):
            table.drop_column(name)
    op.create_table(
        "senders",
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("digest", sa.BigInteger(), nullable=False),
        sa.Column("entry", sa.Text(), nullable=True),
        sa.Column("added_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("owner", "kind", "digest"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "judged",
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("judge", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("messages", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("day", "owner", "judge", "outcome"),
        sqlite_with_rowid=False,
    )
    for name, kind in (("unsure", sa.Text), ("since", sa.BigInteger), ("horizon", sa.Text)):
        op.add_column("watched_mailboxes", sa.Column(name, kind(), nullable=True))
    for name, kind in (
        ("alias", sa.LargeBinary),
        ("arrived_at", sa.BigInteger),
        ("size", sa.BigInteger),
        ("apart", sa.Integer),
        ("sent", sa.Boolean),
    ):
        op.add_column("watched_messages", sa.Column(name, kind(), nullable=True))
