"""What Apple Mail puts around a message."""

import re

EMLX_COUNT = re.compile(rb"(\d{1,12})[ \t]*\r?\n")


def without_emlx(raw: bytes) -> bytes:
    """Drop the byte count and the property list that Apple Mail puts around a message, if any."""
    return split_emlx(raw)[0]


def split_emlx(raw: bytes) -> tuple[bytes, bytes]:
    """Return the message, and Apple Mail's property list if there is one."""
    count = EMLX_COUNT.match(raw)
    if not count:
        return raw, b""
    rest = raw[count.end() :]
    # The count is stale once line ends have been converted, so look for the list itself.
    start = -1 if len(rest) == int(count[1]) else rest.rfind(b"<?xml")
    if start < 0 or rest.find(b"<plist", start) < 0:
        return rest, b""
    return rest[:start], rest[start:]
