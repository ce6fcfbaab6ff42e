"""The tables in which `watch` remembers mailboxes. They hold no text from mail.

`mailbox` is a Maildir's real path or an IMAP account's URL. `message` is a message's 16-byte
identity followed by 8 bytes that tell its deliveries apart. Times are seconds since 1970.
"""

from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Table, Text

from spamfilter.store.schema import metadata

watched_mailboxes = Table(
    "watched_mailboxes",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("mailbox", Text, primary_key=True),
    Column("junk", Text),  # the Junk folder; null until the first run has finished
    Column("holder", Text, nullable=False),  # the one watcher whose writes are accepted
)

# Which message each file or UID holds, so that none is read twice.
watched_copies = Table(
    "watched_copies",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("mailbox", Text, primary_key=True),
    Column("folder", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("message", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

# What has happened to each message. `Record` in mailboxes.py explains the columns.
watched_messages = Table(
    "watched_messages",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("mailbox", Text, primary_key=True),
    Column("message", LargeBinary, primary_key=True),
    Column("in_junk", Boolean, nullable=False),
    Column("copies", Integer, nullable=False),
    Column("strays", Integer, nullable=False),
    Column("fresh", Boolean, nullable=False),
    Column("filing", Text),
    Column("moved", Boolean, nullable=False),
    Column("inferred", Text),
    Column("doubled_at", BigInteger),
    Column("read_at", BigInteger),
    Column("gone_at", BigInteger),
    sqlite_with_rowid=False,
)
