"""A lesson: one message, its label, and how it came to be taught."""

from typing import NamedTuple

from spamfilter.mail.guarded import read_guarded
from spamfilter.mail.identity import identity
from spamfilter.mail.limits import MAX_BYTES
from spamfilter.mail.line_ends import with_lf
from spamfilter.mail.packing import pack_reading
from spamfilter.senders.origin import Origin


class Lesson(NamedTuple):
    """A message made ready for the ledger."""

    identity: bytes
    label: str
    reading: bytes  # packed
    forged: bool = False  # spam whose sender is not to blame


class Source(NamedTuple):
    """Who taught a lesson, and how surely."""

    teacher: str
    author: str = ""
    inferred: bool = False
    correction: bool = False
    bounded: bool = False  # one user's word in the shared model, which may sway it only so far


def prepare(raw: bytes, label: str) -> Lesson:
    """Read a message as a lesson."""
    if label not in ("spam", "ham"):
        raise ValueError(f"the label must be 'spam' or 'ham', not {label!r}")
    raw = with_lf(raw, MAX_BYTES)  # once, for all three readers
    start = raw[:65536].lower() if label == "spam" else b""
    forged = b"dmarc" in start and b"fail" in start and Origin(raw).fails_dmarc
    return Lesson(identity(raw), label, pack_reading(read_guarded(raw)), forged)
