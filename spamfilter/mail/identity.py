"""Which message this is, whatever route it came by."""

import re
from hashlib import sha256
from itertools import islice

from spamfilter.mail.limits import MAX_HEAD_BYTES
from spamfilter.mail.mime import Part, parse
from spamfilter.mail.report_wrapper import WRAPPER_TYPE, unwrap

_NAMING = re.compile(rb"\n(from|to|date|subject|message-id)[ \t]*+:(.*+(?:\n[ \t].*+)*+)", re.I)
_MAX_FIELDS = 100
_MAX_QUOTED = 100_000
_LONG_LINE = 980
_QUOTED_FROM = re.compile(rb"\n>++From ")


def identity(raw: bytes) -> bytes:
    """Hash From, To, Date, Subject, Message-ID and the body.

    Line ends, header order and folding, mbox quoting and SpamAssassin's wrapper make no
    difference. Stores hold these hashes, so the recipe can never change.
    """
    return identity_of(parse(raw))


def identity_of(root: Part) -> bytes:
    """Return the identity of a message that is already parsed."""
    if root.source.find(WRAPPER_TYPE.encode(), root.head_start, root.head_end) >= 0:
        root = unwrap(root)[0]
    head = root.source[root.head_start : min(root.head_end, root.head_start + MAX_HEAD_BYTES)]
    fields = sorted(
        found[1].lower() + b":" + b" ".join(found[2][:10_000].split())
        for found in islice(_NAMING.finditer(b"\n" + head), _MAX_FIELDS)
    )
    body = b"".join([b"\n", memoryview(root.source)[root.head_end : root.end]])
    if b">From" in body:
        body = _QUOTED_FROM.sub(b"\nFrom ", body, _MAX_QUOTED)
    # Mail servers break lines near SMTP's limit of 998 bytes, and some add a space.
    body = body.translate(None, b" \n") if _has_long_line(body) else body.strip()
    digest = sha256(b"\n".join([*fields, b"", b""]))
    digest.update(body)
    return digest.digest()[:16]


def _has_long_line(text: bytes) -> bool:
    start = 0
    while len(text) - start >= _LONG_LINE:
        start = text.rfind(b"\n", start, start + _LONG_LINE) + 1
        if not start:
            return True
    return False
