"""The Received header that the mail server writes, but hides from its milters.

Mail that is learned from a mailbox has that header, and it is strong evidence. So the milter
scores a copy that has one too, in Postfix's form. It never reaches the delivered message.
"""

from dataclasses import dataclass, field
from datetime import datetime
from email.utils import format_datetime
from functools import lru_cache


@dataclass(slots=True)
class Envelope:
    """What the mail server has said about the client and the current message."""

    client_name: str = ""
    client_address: str = ""
    client_port: int = 0
    helo: str = ""
    recipients: list[str] = field(default_factory=list)
    macros: dict[str, str] = field(default_factory=dict)


@lru_cache(1)
def date_at(second: int) -> str:
    """A moment as the header gives it, in the local time zone."""
    now = datetime.fromtimestamp(second).astimezone()
    return f"{format_datetime(now)} ({now.tzname()})"


def received_header(envelope: Envelope, date: str) -> bytes:
    """The header, with its line end."""
    macros = envelope.macros
    by = f"by {macros.get('j', 'localhost')} (Postfix)"
    queue_id = f"id {macros.get('i', '')}"
    if not envelope.client_port:  # handed to the sendmail command, not sent by SMTP
        lines = [by, f"{queue_id}; {date}"]
    else:
        by += " with ESMTPS" if macros.get("tls_version") else " with ESMTP"
        if len(envelope.recipients) == 1:
            rest = [f"{by} {queue_id}", f"for {envelope.recipients[0]}; {date}"]
        else:
            rest = [by, f"{queue_id}; {date}"]
        lines = [f"from {_client(envelope)}", *rest]
    # The client chose its HELO name, and must not start a header of its own with it.
    folded = "\n\t".join(line.replace("\r", "?").replace("\n", "?") for line in lines)
    return f"Received: {folded}\n".encode("latin-1", "replace")


def _client(envelope: Envelope) -> str:
    name = "unknown" if envelope.client_name.startswith("[") else envelope.client_name
    address = envelope.client_address.removeprefix("IPv6:")
    return f"{envelope.helo or name} ({name} [{'IPv6:' if ':' in address else ''}{address}])"
