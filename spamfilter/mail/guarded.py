"""Reading that cannot bring down the work on other messages."""

from spamfilter.errors import UnreadableError
from spamfilter.mail import reading


def read_guarded(raw: bytes) -> reading.Reading:
    """Read a message, or raise UnreadableError. A bug's own words could quote mail."""
    try:
        return reading.read_message(raw)
    except Exception as fault:
        raise UnreadableError(f"the message could not be read ({type(fault).__name__})") from fault
