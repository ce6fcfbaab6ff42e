"""What Apple Mail puts around a message: a count of its bytes, and a property list."""

import re

EMLX_COUNT = re.compile(rb"(\d{1,12})[ \t]*\r?\n")


def emlx_span(raw: bytes, start: int, end: int) -> tuple[int, int]:
    """Return where the message starts and ends in a span. Any other file is all message."""
    count = EMLX_COUNT.match(raw, start, end)
    if not count:
        return start, end
    start = count.end()
    # The count is stale once line ends have been converted, so look for the list itself.
    at = -1 if end - start == int(count[1]) else raw.rfind(b"<?xml", start, end)
    has_list = at >= 0 and raw.find(b"<plist", at, end) >= 0
    return start, at if has_list else end


def split_emlx(raw: bytes) -> tuple[bytes, bytes]:
    """Return the message, and the property list if there is one."""
    start, end = emlx_span(raw, 0, len(raw))
    return raw[start:end], raw[end:]
