"""Which message this is, whatever route it came by."""

import re
from hashlib import sha256

from spamfilter.mail.mime import head_end, normalise

_NAMING = re.compile(rb"\n(from|to|date|subject|message-id)[ \t]*:(.*(?:\n[ \t].*)*)", re.I)
_QUOTED_FROM = re.compile(rb"\n>+From ")


def identity(raw: bytes) -> bytes:
    """Hash From, To, Date, Subject, Message-ID and the body.

    Line ends, folding, header order and mbox quoting make no difference. Stores hold these
    hashes, so the recipe can never change.
    """
    message = normalise(raw)
    end = head_end(message, 0, len(message))
    fields = sorted(
        name.lower() + b":" + b" ".join(value.split())
        for name, value in _NAMING.findall(b"\n" + message[:end])
    )
    body = b"\n" + message[end:].strip()
    if b">From " in body:
        body = _QUOTED_FROM.sub(b"\nFrom ", body)
    return sha256(b"\n".join(fields) + b"\n" + body).digest()[:16]
