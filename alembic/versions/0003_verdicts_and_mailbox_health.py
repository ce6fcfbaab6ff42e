"""Keep a record of verdicts, and each mailbox's health."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
