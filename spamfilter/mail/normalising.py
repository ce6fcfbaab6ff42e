"""A message is the same however it was saved: with any line ends, and whatever lies around it."""

import io
import re

import numpy as np

from spamfilter.mail.headers import first_and_last
from spamfilter.mail.limits import MAX_BYTES

_CR, _LF, _SPACE = b"\r\n "
_CRLF = _LF << 8 | _CR
_BLOCK = 1 << 20  # keeps the arrays small, whatever the message's size
# What a file may hold before the first header: a BOM, blank lines, an mbox line.
_LEAD_IN = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:>?From (?![ \t]*+:).*+\n)?")
# Apple Mail puts a count of its bytes before a message, and a property list after it.
EMLX_COUNT = re.compile(rb"(\d{1,12})[ \t]*\r?\n")


def normalise(raw: bytes) -> bytes:
    """Return the message from its first header on, with LF line ends."""
    source, start, end = find_message(raw)
    return source[start:end]


def find_message(raw: bytes, room: int = MAX_BYTES) -> tuple[bytes, int, int]:
    """Return a file with LF line ends, and where the message starts and ends in it."""
    source = _with_lf(raw, room)
    return source, *emlx_span(source, first_header(source, 0, len(source)), len(source))


def first_header(source: bytes, start: int, end: int) -> int:
    """Return where the headers of a saved or attached message begin."""
    found = _LEAD_IN.match(source, start, end)
    return found.end() if found else start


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


def _with_lf(raw: bytes, room: int) -> bytes:
    """Return the first MAX_BYTES with no CR. A copy that would exceed `room` loses its middle."""
    size = min(len(raw), MAX_BYTES)
    if raw.find(b"\r", 0, size) < 0:
        return raw[:size]
    # Among LFs, a CR that ends no line is a space.
    convert = _without_cr if raw.find(b"\n", 0, size) >= 0 else _cr_to_lf
    if size <= _BLOCK:
        return convert(raw, b"")
    starts = first_and_last(list(range(0, size, _BLOCK)), room // _BLOCK // 2)
    # Joining the blocks, or letting this grow, would hold them twice.
    result = io.BytesIO(bytes(min(size, room)))
    for start in starts:
        end = min(start + _BLOCK, size)
        result.write(convert(raw[start:end], raw[end : end + 2]))
    result.truncate()
    return result.getvalue()


def _cr_to_lf(block: bytes, _following: bytes) -> bytes:
    return block.replace(b"\r", b"\n")


def _count_crlf(raw: bytes) -> int:
    """Count CR LF at even places and at odd ones, which is far quicker than `bytes.count`."""
    even = np.frombuffer(raw, "<u2", len(raw) // 2)
    odd = np.frombuffer(raw, "<u2", (len(raw) - 1) // 2, offset=1)
    return int(np.count_nonzero(even == _CRLF) + np.count_nonzero(odd == _CRLF))


def _without_cr(block: bytes, following: bytes) -> bytes:
    usual = block.replace(b"\r", b"", _count_crlf(block))
    if b"\r" not in usual:  # so each CR came before an LF
        return usual
    # A pattern would be simpler, but takes seconds over a large message of short lines.
    codes = np.frombuffer(block + following.ljust(2), np.uint8)
    is_cr, is_lf = codes == _CR, codes == _LF
    # Converting a file twice leaves CR CR LF.
    is_bare = is_cr[:-2] & ~is_lf[1:-1] & ~(is_cr[1:-1] & is_lf[2:])
    spaced: bytes = (codes[:-2] + is_bare * np.uint8(_SPACE - _CR)).tobytes()
    return spaced.translate(None, b"\r")
