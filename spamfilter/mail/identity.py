"""Which message this is, whatever route it came by."""

import re
from hashlib import sha256
from itertools import islice

from spamfilter.mail.headers import head_end
from spamfilter.mail.mime import normalise

_NAMING = re.compile(rb"\n(from|to|date|subject|message-id)[ \t]*:(.*+(?:\n[ \t].*+)*+)", re.I)
_MAX_FIELDS = 100
_SPACE = b" \t\n"
_QUOTED_FROM = re.compile(rb"\n>+From ")


def identity(raw: bytes) -> bytes:
    """Hash From, To, Date, Subject, Message-ID and the body.

    Header order, mbox quoting and white space make no difference, as mail servers change line
    ends and fold long lines. Stores hold these hashes, so the recipe can never change.
    """
    message = normalise(raw)
    end = head_end(message, 0, len(message))
    fields = sorted(
        found[1].lower() + b":" + found[2].translate(None, _SPACE)
        for found in islice(_NAMING.finditer(b"\n" + message[:end]), _MAX_FIELDS)
    )
    body = _QUOTED_FROM.sub(b"\nFrom ", b"\n" + message[end:])
    return sha256(b"\n".join([*fields, b"", body.translate(None, _SPACE)])).digest()[:16]
