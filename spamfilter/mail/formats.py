"""Tell by content what holds some mail (.eml, .emlx, mbox or gzip), and take the mail out."""

import re
from collections.abc import Iterator
from itertools import chain

from spamfilter.mail.limits import MAX_BYTES
from spamfilter.mail.mbox import opening_length, split_mbox

BLOCK_BYTES = 1 << 20

_PADDING = b"\xef\xbb\xbf \t\r\n"  # a byte order mark, and blank lines
_GZIP_MAGIC = b"\x1f\x8b"
_MAIL_HEADER = re.compile(
    rb"^(?:from|to|cc|subject|date|received|return-path|delivered-to|reply-to|sender|message-id"
    rb"|mime-version|content-type|content-transfer-encoding|arc-seal|dkim-signature)[ \t]*:",
    re.IGNORECASE | re.MULTILINE,
)
_ANY_HEADER = re.compile(rb"[!-9;-~]+[ \t]*:")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_EMLX_COUNT = re.compile(rb"(\d{1,12})[ \t]*\r?\n")


def is_bare_message(raw: bytes) -> bool:
    """Say quickly whether `raw` is surely one message, with nothing around it to take off."""
    return _MAIL_HEADER.match(raw) is not None


def is_mail(raw: bytes) -> bool:
    """Say whether `raw` opens with mail's headers, rather than being empty, binary or prose."""
    raw = raw.lstrip(_PADDING)
    if is_bare_message(raw):
        return True
    if count := _EMLX_COUNT.match(raw):
        raw = raw[count.end() :]
    start = opening_length(raw)
    blank = _BLANK_LINE.search(raw, start)
    end = blank.start() if blank else len(raw)
    known = _MAIL_HEADER.search(raw, start, end)
    # A tar or zip archive of mail has headers too, but NULs come first.
    if not known or raw.find(b"\0", start, known.start()) >= 0:
        return False
    # One broken line does not make mail prose, but one "Date:" does not make prose mail.
    return bool(_ANY_HEADER.match(raw, start) or _MAIL_HEADER.search(raw, known.end(), end))


def unpack(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yield each would-be message in a file's blocks, and whether another follows.

    Raises OSError, after the messages that are whole, if gzip data is damaged or cut short.
    """
    head = next(blocks, b"")
    if head.startswith(_GZIP_MAGIC):
        blocks = _inflate(chain((head,), blocks))
        head = next(blocks, b"")
    head = head.lstrip(_PADDING)
    if opening_length(head):
        yield from split_mbox(head, blocks)
    else:
        yield without_emlx(_gather(head, blocks)), False


def _gather(head: bytes, blocks: Iterator[bytes]) -> bytes:
    """Join blocks, reading no further than MAX_BYTES."""
    parts = [head[:MAX_BYTES]]
    room = MAX_BYTES - len(head)
    while room > 0 and (block := next(blocks, b"")):
        parts.append(block[:room])
        room -= len(block)
    return b"".join(parts)


def without_emlx(raw: bytes) -> bytes:
    """Drop the byte count and the property list that Apple Mail puts around a message, if any."""
    count = _EMLX_COUNT.match(raw)
    if not count:
        return raw
    rest = raw[count.end() :]
    if len(rest) == int(count[1]):
        return rest
    # The count is stale once line ends have been converted, so look for the list itself.
    start = rest.rfind(b"<?xml")
    return rest[:start] if start >= 0 and rest.find(b"<plist", start) >= 0 else rest


def _inflate(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Decompress gzip members into blocks that are never empty and never large."""
    import zlib

    member = zlib.decompressobj(wbits=31)
    try:
        for block in blocks:
            while block:
                if member.eof:
                    if not (block := block.lstrip(b"\0")):  # members may be padded
                        break
                    member = zlib.decompressobj(wbits=31)
                if text := member.decompress(block, BLOCK_BYTES):
                    yield text
                block = member.unused_data if member.eof else member.unconsumed_tail
    except zlib.error as error:
        raise OSError("damaged gzip data") from error
    if not member.eof:
        raise OSError("gzip data cut short")
