"""Split an mbox into messages, a block at a time.

Not every writer quotes body lines that start with "From ", so a separator must look the part:
a sender and a date, with a header on the next line.
"""

import re
from collections.abc import Iterator
from itertools import chain

from spamfilter.mail.limits import MAX_BYTES

# Some delivery agents keep an earlier envelope line, quoted, under their own.
_THEN_A_HEADER = rb"(?:>From [^\n]{0,300}\n)?(?=[!-9;-~]{1,100}[ \t]{0,9}:)"
# A quoted local part may hold spaces, and Mailman's archives spell "@" as " at ".
_SENDER = rb'(?:"[^"\n]{0,99}")?\S{0,300}(?: at \S{1,99}| \[\S{1,99})?'
_DATE = rb"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? (?:\w{3}  ?\d\d?| ?\d\d? \w{3} \d{4})  ?\d\d?:\d\d"
_SEPARATOR = re.compile(rb"\nFrom %b[ \t]{1,9}%b[^\n]{0,60}\n%b" % (_SENDER, _DATE, _THEN_A_HEADER))
# No body can come before the first separator, so that one needs no date.
_OPENING = re.compile(rb"From (?![ \t]*:)[^\n]{0,600}\n" + _THEN_A_HEADER)
# A writer that leaves the date off the first separator leaves it off the others too.
_UNDATED = re.compile(rb"\n(?:(?<=\n\n)|(?<=\n\r\n))" + _OPENING.pattern)
_QUOTED_FROM = re.compile(rb"\n>(?=>*From )")

_LOOKAHEAD = 2048  # more bytes than any separator takes


def opening_length(head: bytes) -> int:
    """Return the length of the "From " line that opens an mbox, or 0 if `head` opens none."""
    opening = _OPENING.match(head)
    return opening.end() if opening else 0


def split_mbox(head: bytes, blocks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yield each message, and whether another follows, from an mbox's first block and the rest."""
    separators = _SEPARATOR if _SEPARATOR.match(b"\n" + head[:_LOOKAHEAD]) else _UNDATED
    message = bytearray()
    pending = b""
    for block in chain((head[opening_length(head) :],), blocks):
        if len(pending) > 2 * _LOOKAHEAD:
            # The tail may begin a separator. Cut at a line's start, so as not to halve a quote.
            tail = len(pending) - _LOOKAHEAD
            line = pending.rfind(b"\n", 0, tail)
            cut = line if line > 0 else tail
            _extend(message, pending[:cut])
            pending = pending[cut:]
        pending += block
        start = 0
        for separator in separators.finditer(pending):
            _extend(message, pending[start : separator.start() + 1])
            yield _take(message), True
            start = separator.end()
        pending = pending[start:]
    _extend(message, pending)
    yield _take(message), False


def _extend(message: bytearray, lines: bytes) -> None:
    if room := MAX_BYTES - len(message):
        message += _QUOTED_FROM.sub(b"\n", lines)[:room]


def _take(message: bytearray) -> bytes:
    """Empty `message` and return it, less the blank line that an mbox adds to each."""
    if message.endswith(b"\n\n"):
        del message[-1:]
    elif message.endswith(b"\n\r\n"):
        del message[-2:]
    raw = bytes(message)
    message.clear()
    return raw
