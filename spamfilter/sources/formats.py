"""Tell mail from other bytes."""

import re

from spamfilter.mail.emlx import EMLX_COUNT
from spamfilter.sources.mbox import MAIL_HEADER, opening_length

PADDING = b"\xef\xbb\xbf \t\r\n"  # a byte order mark, and blank lines

_ANY_HEADER = re.compile(rb"[!-9;-~]+[ \t]*:")
_BLANK_LINE = re.compile(rb"\n\r?\n")


def is_bare_message(raw: bytes) -> bool:
    """Say quickly whether `raw` is surely one message, with nothing around it to take off."""
    return MAIL_HEADER.match(raw) is not None


def is_mail(raw: bytes) -> bool:
    """Say whether `raw` opens with mail's headers, rather than being empty, binary or prose."""
    if MAIL_HEADER.match(raw) or MAIL_HEADER.match(raw := raw.lstrip(PADDING)):
        return True
    if b"\n" not in raw:
        raw = raw.replace(b"\r", b"\n")
    if count := EMLX_COUNT.match(raw):
        raw = raw[count.end() :]
    start = opening_length(raw)
    blank = _BLANK_LINE.search(raw, start)
    end = blank.start() if blank else len(raw)
    known = MAIL_HEADER.search(raw, start, end)
    # An archive or a database of mail has headers too, but NULs come first.
    if not known or raw.find(b"\0", start, known.start()) >= 0:
        return False
    # One broken line does not make mail prose, but one "Date:" does not make prose mail.
    return bool(_ANY_HEADER.match(raw, start) or MAIL_HEADER.search(raw, known.end(), end))


def header_block(raw: bytes) -> bytes:
    """Return what lies above the first blank line, with a line break before each line."""
    blank = _BLANK_LINE.search(raw)
    return b"\n" + (raw[: blank.start()] if blank else raw)
