"""Which message this is, whatever route it came by."""

import re
from collections.abc import Iterator
from hashlib import sha256
from itertools import islice

from spamfilter.mail.limits import MAX_HEAD_BYTES
from spamfilter.mail.mime import WRAPPER_TYPE, Part, parse
from spamfilter.mail.report_wrapper import unwrap

_NAMING = re.compile(
    rb"\n(?=[FTDSMftdsm])((?i:from|to|date|subject|message-id))[ \t]*+:(.*+(?:\n[ \t].*+)*+)"
)
_MAX_FIELDS = 100
_MAX_QUOTED = 100_000
_LONG_LINE = 980
_BLOCK = 1 << 20
_QUOTED_FROM = rb"\n>++From "
_STRIPPED = re.compile(rb"\s*+(.*\S)", re.DOTALL)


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
    digest = sha256(b"\n".join([*fields, b"", b""]))
    for block in _body_blocks(root.source, root.head_end, root.end):
        digest.update(block)
    return digest.digest()[:16]


def _body_blocks(source: bytes, start: int, end: int) -> Iterator[bytes | memoryview]:
    """Yield the body as it is hashed. It may be large, so it is seldom copied whole."""
    if source.find(b">From", start, end) >= 0:
        source = re.sub(_QUOTED_FROM, b"\nFrom ", b"\n" + source[start:end], count=_MAX_QUOTED)
        start, end = 0, len(source)
    if _has_long_line(source, start, end):
        # Mail servers break lines near SMTP's limit of 998 bytes, and some add a space.
        for at in range(start, end, _BLOCK):
            yield source[at : min(at + _BLOCK, end)].translate(None, b" \n")
    elif stripped := _STRIPPED.match(source, start, end):
        yield memoryview(source)[stripped.start(1) : stripped.end(1)]


def _has_long_line(source: bytes, start: int, end: int) -> bool:
    while end - start >= _LONG_LINE:
        start = source.rfind(b"\n", start, start + _LONG_LINE) + 1
        if not start:
            return True
    return False
