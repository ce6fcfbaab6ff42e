"""The tables. `lessons` and `readings` are the ledger; the rest can be rebuilt from them.

Each row has an owner: "" for the shared model, or a user's name. Times are seconds since 1970.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    literal_column,
)

metadata = MetaData()

# A query must spell this out to use the index that it limits.
BY_A_USER = literal_column("author", Text) != literal_column("''")

lessons = Table(
    "lessons",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("id", BigInteger, primary_key=True),  # rises, and is never used twice
    Column("identity", LargeBinary, nullable=False),
    Column("label", Text, nullable=False),
    Column("author", Text, nullable=False),  # the user who gave it, or "" for the site
    Column("teacher", Text, nullable=False),  # the command or the action that taught it
    Column("taught_at", BigInteger, nullable=False),
    Column("inferred", Boolean, nullable=False),
    Column("correction", Boolean, nullable=False),
    Column("bounded", Boolean, nullable=False, server_default=false()),  # one user's, when shared
    Column("replaced", Text),  # the lessons of this message before this one, newest first, as JSON
    Column("cap", Integer),  # on the weight of a report that other users have yet to agree with
    Column("block", BigInteger, nullable=False, server_default="0"),  # its row in `readings`
    Column("line", Integer, nullable=False, server_default="0"),
    Column("weight", Integer),  # in thousandths; null while the lesson waits to be counted
    Column("score", Double),  # unscaled, by all the other lessons, when it was last settled
    Index("lessons_by_identity", "owner", "identity", "author", unique=True),
    Index(
        "lessons_by_user",
        "owner",
        "author",
        "label",
        "id",
        sqlite_where=BY_A_USER,
        postgresql_where=BY_A_USER,
    ),
    sqlite_with_rowid=False,
)

# Apart from the lessons, so that listing and reweighing those moves no text.
readings = Table(
    "readings",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("id", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),  # Readings as JSON Lines, under Zstandard
)

# Lessons dropped for their age, whose mail still lies in a folder that retraining takes in.
retired = Table(
    "retired",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("identity", LargeBinary, primary_key=True),
    sqlite_with_rowid=False,
)

# Known senders. Their marks lie among the shared model's weights, which is where scoring looks.
senders = Table(
    "senders",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("kind", Text, primary_key=True),  # allow, block, correspondent, own or sent
    Column("digest", BigInteger, primary_key=True),  # of an address, a domain or a Message-ID
    Column("entry", Text),  # in the clear for allow and block alone
    Column("added_at", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

judged = Table(
    "judged",
    metadata,
    Column("day", Text, primary_key=True),  # YYYY-MM-DD
    Column("owner", Text, primary_key=True),
    Column("judge", Text, primary_key=True),  # serve or watch
    Column("outcome", Text, primary_key=True),  # a verdict, or error
    Column("messages", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# SQLite keeps rows in the order of a key only if that has its own integer type.
_ROW_ID = BigInteger().with_variant(Integer, "sqlite")
IS_JUNKED = literal_column("verdict", Text) == literal_column("'spam'")

# `PastVerdict` explains the columns. There is no body here.
verdicts = Table(
    "verdicts",
    metadata,
    Column("id", _ROW_ID, primary_key=True, autoincrement=False),
    Column("owner", Text, nullable=False),
    Column("judged_at", BigInteger, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("probability", Double, nullable=False),
    Column("rule", Text, nullable=False),
    Column("reasons", Text, nullable=False),
    Column("sender", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("standing", Text, nullable=False),
    Column("standing_reason", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("message_id", Text, nullable=False),
    Column("queue_id", Text, nullable=False),
    Column("place", Text, nullable=False),
    Column("identity", LargeBinary, nullable=False),
    Column("reviewed", Text, nullable=False),
    Index("verdicts_by_owner", "owner", "id", "verdict"),
    Index("verdicts_by_verdict", "verdict", "id", "owner"),
    Index(
        "verdicts_by_doubt",
        "verdict",
        "probability",
        "id",
        "owner",
        sqlite_where=IS_JUNKED,
        postgresql_where=IS_JUNKED,
    ),
)

# A cache for searching them, which verdicts.py explains.
verdict_texts = Table(
    "verdict_texts",
    metadata,
    Column("block", _ROW_ID, primary_key=True, autoincrement=False),
    Column("owner", Text, nullable=False),  # always "": a block has many users' rows
    Column("grams", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

models = Table(
    "models",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),  # rises with every write
    Column("epoch", BigInteger, nullable=False),  # random; changes when the journal starts anew
    Column("step", BigInteger, nullable=False),  # the last in `changes`
    Column("page_bits", Integer, nullable=False),
    Column("keys", BigInteger, nullable=False),  # in `weights`
    Column("spam", BigInteger, nullable=False),
    Column("ham", BigInteger, nullable=False),
    Column("scale", Double),  # log-odds = scale * (score - middle); null until it is fitted
    Column("tokenizer", Integer, nullable=False),
    Column("last_id", BigInteger, nullable=False),
    Column("retrained_at", BigInteger),
    Column("spam_words", BigInteger, nullable=False),
    Column("ham_words", BigInteger, nullable=False),
    Column("histogram", LargeBinary, nullable=False),
    Column("middle", Double, nullable=False, server_default="0"),  # with no scale, a rise in it
    Column("authserv_id", Text, nullable=False, server_default=""),  # as the lessons show it
)

# The textbook models' counts, which people can read.
words = Table(
    "words",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("key", BigInteger, primary_key=True),
    Column("word", Text, nullable=False),
    Column("spam", Integer, nullable=False),
    Column("ham", Integer, nullable=False),
    Column("spam_messages", Integer, nullable=False),
    Column("ham_messages", Integer, nullable=False),
    sqlite_with_rowid=False,
)

# The adaptive model's weights, packed by the top bits of their keys. A row for each would make
# loading and rebuilding a model ten times as slow.
weights = Table(
    "weights",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("page", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# The journal of the latest changes to the weights. pages.py tells how the two fit together.
changes = Table(
    "changes",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("step", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# The rest is what `watch` remembers, which is no text from mail. `mailbox` is a Maildir's real path
# or an IMAP account's URL. `message` is an identity, then 8 bytes that tell its deliveries apart.
watched_mailboxes = Table(
    "watched_mailboxes",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("mailbox", Text, primary_key=True),
    Column("holder", Text, nullable=False),  # the one watcher whose writes are accepted
    Column("junk", Text),  # the Junk folder; null until the first run has finished
    Column("unsure", Text),  # the folder for unsure mail
    Column("new_from", BigInteger),  # mail that arrived before this is not new
    Column("last_old_copy", Text),  # nor is mail that the Inbox numbers up to this copy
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

# What has happened to each message. `MessageState` and `Details`, in watch/, explain the columns.
watched_states = Table(
    "watched_states",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("mailbox", Text, primary_key=True),
    Column("message", LargeBinary, primary_key=True),
    Column("side", Text, nullable=False),
    Column("stage", Text, nullable=False),
    Column("since", BigInteger),
    Column("filing", Text),
    Column("decision", Text, nullable=False),
    Column("copies", Integer, nullable=False),
    Column("copies_across", Integer, nullable=False),
    Column("copies_kept", Integer, nullable=False),
    Column("signs", Integer, nullable=False),
    Column("is_sent", Boolean, nullable=False),
    Column("alias", LargeBinary),
    Column("arrived_at", BigInteger),
    Column("size", BigInteger),
    sqlite_with_rowid=False,
)

# Where the review page last moved a message. It has taught that itself, so the watcher must not.
announced_moves = Table(
    "announced_moves",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("mailbox", Text, primary_key=True),
    Column("identity", LargeBinary, primary_key=True),
    Column("to_junk", Boolean, nullable=False),
    Column("moved_at", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

mailbox_checks = Table(
    "mailbox_checks",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("mailbox", Text, primary_key=True),
    Column("checked_at", BigInteger),  # the last good check
    Column("tried_at", BigInteger, nullable=False),
    Column("every", BigInteger),  # seconds between checks; null after a single run with --once
    Column("error", Text),  # why the last try failed
    sqlite_with_rowid=False,
)
