"""The two names of a message: a fingerprint of its content, and a tag that needs no download.

Each is KIN_BYTES that all deliveries of a message share, and then what tells deliveries apart.
A move keeps both parts. A second delivery of the same spam has its own route, so it cannot be
taken for the first one coming back out of Junk.
"""

import re
from hashlib import sha256

from spamfilter.mail.headers import head_end
from spamfilter.mail.identity import identity
from spamfilter.mail.normalising import normalise

KIN_BYTES = 16
TAG_BYTES = 28  # a fingerprint has 24
TAG_HEADERS = "FROM TO DATE SUBJECT MESSAGE-ID RECEIVED DELIVERED-TO"
_ROUTE = re.compile(rb"\n(?:received|delivered-to)[ \t]*:(.*(?:\n[ \t].*)*)", re.IGNORECASE)
_ROUTE_BYTES = 1 << 16


def fingerprint(raw: bytes) -> bytes:
    """Return a message's identity, followed by a hash of the route it came by."""
    return identity(raw) + sha256(_route(raw)).digest()[:8]


def tag_of_headers(head: bytes, size: int, arrived_at: int, is_large: bool) -> bytes:
    """Return the tag of a copy, given its TAG_HEADERS."""
    route = _route(head)
    # A client that moves mail by uploading it can add a header and change the date. A small
    # message is then still known by its fingerprint, but a large one has only its route.
    measures = b"%d %d" % (0 if route and is_large else size, 0 if route else arrived_at)
    kin = identity(head if b"message-id" in head.lower() else b"%s\n%d" % (head, size))
    return (kin + sha256(route + measures).digest())[:TAG_BYTES]


def tag_of_id(number: object) -> bytes:
    """Return the tag of a message that the server itself numbers, whatever its labels."""
    return sha256(repr(number).encode()).digest()[:TAG_BYTES]


def is_tag(message: bytes) -> bool:
    """Whether a message's key is its tag."""
    return len(message) == TAG_BYTES


def _route(raw: bytes) -> bytes:
    start = normalise(raw[:_ROUTE_BYTES])
    hops = _ROUTE.findall(b"\n" + start[: head_end(start, 0, len(start))])
    return b"".join(b"".join(hops).split())
