"""Keep a record of verdicts, and each mailbox's health."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("models", sa.Column("authserv_id", sa.Text(), nullable=False, server_default=""))
