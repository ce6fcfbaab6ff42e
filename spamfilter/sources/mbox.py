"""Split an mbox into messages, a block at a time.

Not every writer quotes body lines that start with "From ", and one file may have had several
writers. So each such line is judged alone: the less it looks like a separator, the more the lines
below it must look like a message. A Content-Length that ends where a message could end outranks
them all.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator

from spamfilter.mail.limits import MAX_BYTES
from spamfilter.sources.signatures import (
    FROM_LINE,
    HEADER_NAME,
    MAIL_HEADER,
    header_block,
    is_mail,
    opening_separator,
)

# Most patterns are compiled on first use, as a file of one message needs few of them.
# Files that were joined keep their byte order marks.
_CANDIDATE = rb"From(?:(?<=\nFrom)|(?<=\n\xef\xbb\xbfFrom))" + FROM_LINE
# A quoted local part may hold spaces, and Mailman's archives spell "@" as " at ".
_DATED = (
    rb' (?:"[^"\n]{0,99}")?\S{0,300}+(?: at \S{1,99}| \[\S{1,99})?[ \t]{1,9}'
    rb"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? (?:\w{3}  ?\d\d?| ?\d\d? \w{3} \d{4})  ?\d\d?:\d\d"
)
# Nothing, a sender, or a sender and a date in some other form or language.
_SENDER = rb"(?:[ \t]++(?:-|<>|MAILER-DAEMON|[^\s@]++@\S++(?<![:,.])))?"
_TIME = rb"(?:\s++\S{1,12}+){0,4}\s++\S{0,12}\d:\d\d\S*+(?:\s++[A-Z\d+(-]\S*+){0,3}"
_ENVELOPE = rb"%b(?:\s++\d[\d ./-]*+|(?=.*\d{4})%b)?\s*+$" % (_SENDER, _TIME)
_GIT_PATCH = rb" [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001"
_HEADERS = rb"(?:%b[^\n]*+\n(?:[ \t][^\n]*+\n)*+)*+(\r?\n|[^\n]*+\Z)?" % HEADER_NAME
_DELIVERED = rb"(?im)^(?:received|return-path|delivered-to|message-id):"
_LENGTH = rb"\ncontent-length:[ \t]*+(\d{1,9})[ \t\r]*+\n"

_LOOKAHEAD = 1 << 15  # enough for a separator and the headers that vouch for it
_MAX_QUOTED = 100_000  # lines of one message; each costs memory to unquote

_ANY_FROM = re.compile(rb"From(?<=[\n>\xbf]From)[ \r\n\xc2]")  # a separator, or a quoted line
_ABOVE_RECEIVED = re.compile(rb"(?:(?!(?i:received:))[^\r\n].*+\n)*+")
_MARK = re.compile(rb"\nx-(mozilla-status2?|evolution|status|imap):[ \t]*+([^\r\n]{0,80})")
# Each header that holds flags in hexadecimal, and the bit that means deleted.
_DELETED_BITS = {b"mozilla-status": 0x8, b"mozilla-status2": 0x200000, b"evolution": 0x2}
_APPLE_DELETED = 0x2


def split_mbox(
    head: bytes, blocks: Iterator[bytes], on_from_line: Callable[[], None] = lambda: None
) -> Iterator[tuple[bytes, bool]]:
    """Yield each message, and whether another follows.

    If `blocks` raises OSError, that comes after the messages that are whole.
    """
    opening = opening_separator(head)
    assert opening
    mbox = _Mbox(bytearray(head[opening.end() :]), blocks, on_from_line)
    separator: bytes | None = opening[1]
    while separator is not None:
        raw, separator = mbox.take(separator)
        yield raw, separator is not None


def only_message(content: bytes) -> bytes | None:
    """Return the message under a "From " line, if `content` plainly holds one live message."""
    opening = opening_separator(content)
    if not opening or _ANY_FROM.search(content, opening.end()):
        return None
    raw = _cut(content, opening.end(), len(content))
    return raw if is_mail(raw) and not is_deleted(raw, in_delivery=True) else None


def is_deleted(raw: bytes, in_delivery: bool) -> bool:
    """Say whether a message's owner has deleted it, though its mbox is not yet compacted.

    A message that may be `in_delivery` has its sender's word for all below the first Received.
    """
    if in_delivery and (trusted := _ABOVE_RECEIVED.match(raw, 0, _LOOKAHEAD)):
        raw = trusted[0]
    head = header_block(raw).lower()
    marks = dict(reversed(_MARK.findall(head)))  # the first of each counts
    if not marks:
        return False
    if flags := marks.keys() & _DELETED_BITS.keys():  # these clients go by their own flags alone
        return any(_flags(marks[name]) & _DELETED_BITS[name] for name in flags)
    # Dovecot, Alpine and Mutt. The first two also keep their counters in a hidden message.
    hidden = b"imap" in marks and b"folder internal data" in head
    return hidden or bool(re.fullmatch(rb"[aft $]*d[aft $]*", marks.get(b"status", b"")))


def is_deleted_emlx(plist: bytes) -> bool:
    """Say whether Apple Mail's property list marks its message as deleted."""
    flags = plist and re.search(rb"<key>flags</key>\s*+<integer>(\d{1,20})<", plist)
    return bool(flags and int(flags[1]) & _APPLE_DELETED)


def _flags(value: bytes) -> int:
    found = re.match(rb"(?:[0-9a-f]+-)?([0-9a-f]+)", value)  # Evolution puts a UID first
    return int(found[1], 16) if found else 0


class _Mbox:
    """The unread part of an mbox. The buffer starts at the first header of a message."""

    def __init__(
        self, buffer: bytearray, blocks: Iterator[bytes], on_from_line: Callable[[], None]
    ) -> None:
        self._buffer = buffer
        self._on_from_line = on_from_line
        self._blocks = blocks
        self._recounts = 8 * len(buffer)  # bytes; false lengths must not make the work quadratic
        self._fault: OSError | None = None

    def take(self, opening: bytes) -> tuple[bytes, bytes | None]:
        """Remove the message below `opening`. Return it, and the next separator if there is one."""
        buffer = self._buffer
        end, after, line = self._next_separator(0, opening)
        if line is not None and (declared := self._declared_end(end)):
            end, after, line = self._next_separator(declared, None)
        if line is None and self._fault:
            raise self._fault
        raw = _cut(buffer, 0, end)
        del buffer[:after]
        if b">From " in raw:
            raw = re.sub(rb"\n>(?=>*+From )", b"\n", raw, count=_MAX_QUOTED)
        return raw, line

    def _fill(self, size: int) -> bool:
        """Read until the buffer holds `size` bytes, and say whether it does."""
        try:
            while len(self._buffer) < size and (block := next(self._blocks, b"")):
                self._buffer += block
                self._recounts += 8 * len(block)
        except OSError as error:
            self._fault, self._blocks = error, iter(())
        return len(self._buffer) >= size

    def _next_separator(self, start: int, opening: bytes | None) -> tuple[int, int, bytes | None]:
        """Return the next separator's span and text. With no `opening`, any candidate will do."""
        buffer = self._buffer
        while True:
            if found := re.compile(_CANDIDATE).search(buffer, start):
                self._on_from_line()
                line, end, start = bytes(found[1]), found.start(), found.end()
                end = buffer.rfind(b"\n", 0, end) + 1
                if opening is None or self._separates(line, end, start, opening):
                    return end, start, line
                continue
            start = max(start, len(buffer) - _LOOKAHEAD)
            if start > MAX_BYTES + _LOOKAHEAD:
                del buffer[MAX_BYTES : start - _LOOKAHEAD]
                start = MAX_BYTES + _LOOKAHEAD
            if not self._fill(len(buffer) + 1):
                return len(buffer), len(buffer), None

    def _separates(self, line: bytes, start: int, end: int, opening: bytes) -> bool:
        # A mailbox that was copied from a web page has no-break spaces.
        line, opening = line.replace(b"\xc2\xa0", b" "), opening.replace(b"\xc2\xa0", b" ")
        if re.match(_DATED, line):
            # People paste git's patches into mail, first line and all.
            pasted = b" 2001" in line and re.match(_GIT_PATCH, line)
            return not pasted or bool(re.match(_GIT_PATCH, opening))
        self._fill(end + _LOOKAHEAD)
        headers = re.compile(_HEADERS).match(self._buffer, end, end + _LOOKAHEAD)
        assert headers
        ends_well = headers[1] is not None
        if len(MAIL_HEADER.findall(headers[0])) < (1 if ends_well else 2):
            return False
        if re.match(_ENVELOPE, line):
            return True
        if not self._buffer.endswith((b"\n\n", b"\n\r\n"), 0, start):
            return False
        if re.fullmatch(rb" [\w.-]+\s*", line) and re.search(_DELIVERED, headers[0]):
            return True
        # A writer with a form of its own keeps to it.
        return not (re.match(_DATED, opening) or re.match(_ENVELOPE, opening))

    def _declared_end(self, separator: int) -> int | None:
        """Return where Content-Length ends this message, if that is believable and further on."""
        buffer = self._buffer
        first_line = buffer.find(b"\n")
        crlf = buffer.endswith(b"\r", 0, first_line)
        blank = buffer.find(b"\n\r\n" if crlf else b"\n\n", 0, separator)
        length = re.search(_LENGTH, b"\n" + buffer[: blank + 1].lower())
        if not length:
            return None
        body, size = blank + 2 + crlf, int(length[1])
        if separator - 4 <= body + size <= separator:
            return None
        ends = [body + size]
        if crlf and size <= min(self._recounts, MAX_BYTES // 8):  # counted before CRs were added?
            self._recounts -= size
            self._fill(body + 2 * size)
            lines = buffer[body : body + 2 * size].replace(b"\r\n", b"\n").count(b"\n", 0, size)
            ends.append(body + size + lines)
        return next((end for end in ends if separator < end <= MAX_BYTES and self._ends(end)), None)

    def _ends(self, end: int) -> bool:
        self._fill(end + _LOOKAHEAD)
        if end > len(self._buffer):
            return False
        gap = self._buffer[end : end + 4]
        after = end + len(gap) - len(gap.lstrip(b"\r\n"))
        after += 3 * self._buffer.startswith(BOM_UTF8, after)
        return after >= len(self._buffer) or bool(re.compile(_CANDIDATE).match(self._buffer, after))


def _cut(buffer: bytes | bytearray, start: int, end: int) -> bytes:
    """Return the message in this span, less the blank line that an mbox adds to each."""
    if buffer.endswith(b"\n\n", start, end):
        end -= 1
    elif buffer.endswith(b"\n\r\n", start, end):
        end -= 2
    return bytes(memoryview(buffer)[start : min(end, MAX_BYTES)])
