"""The marks that mail clients leave on a deleted message until they compact its mailbox."""

import re

from spamfilter.sources.formats import header_block
from spamfilter.sources.mbox import FLAG_HEADERS, header_finder

_has_marks = header_finder(FLAG_HEADERS)
_MARK = rb"\n(?:x-(mozilla-status2?|evolution|status|imap)|received):[ \t]*+([^\r\n]{0,80})"
# Each header that holds flags in hexadecimal, and the bit that means deleted.
_BITS = {b"mozilla-status": 0x8, b"mozilla-status2": 0x200000, b"evolution": 0x2}
_APPLE_DELETED = 0x2


def is_deleted(raw: bytes, in_delivery: bool = False) -> bool:
    """Say whether a message from an mbox is one that its owner's client no longer shows.

    A message that may be `in_delivery` has its sender's word for all below the first Received.
    """
    if not _has_marks(raw):
        return False
    head = header_block(raw).lower()
    marks: dict[bytes, bytes] = {}
    for found in re.finditer(_MARK, head):
        if found[1]:
            marks.setdefault(found[1], found[2])
        elif in_delivery:
            break
    if flags := marks.keys() & _BITS.keys():  # these clients go by their own flags alone
        return any(_number(marks[name]) & _BITS[name] for name in flags)
    # Dovecot, Alpine and Mutt. The first two also keep their counters in a hidden message.
    hidden = b"imap" in marks and b"folder internal data" in head
    return hidden or bool(re.fullmatch(rb"[aft $]*d[aft $]*", marks.get(b"status", b"")))


def is_deleted_emlx(plist: bytes) -> bool:
    """Say whether Apple Mail's property list marks its message as deleted."""
    flags = plist and re.search(rb"<key>flags</key>\s*+<integer>(\d{1,20})<", plist)
    return bool(flags and int(flags[1]) & _APPLE_DELETED)


def _number(value: bytes) -> int:
    found = re.match(rb"(?:[0-9a-f]+-)?([0-9a-f]+)", value)  # Evolution puts a UID first
    return int(found[1], 16) if found else 0
