"""Split an mbox into messages, a block at a time.

Not every writer quotes body lines that start with "From ", and one file may have had several
writers. So each such line is judged alone: the less it looks like a separator, the more the lines
below it must look like a message. A Content-Length that ends where a message could end outranks
them all.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import cache

from spamfilter.mail.limits import MAX_BYTES

MAIL_HEADER = re.compile(
    rb"^(?:from|to|cc|subject|date|received|return-path|delivered-to|reply-to|sender|message-id"
    rb"|mime-version|content-type|content-transfer-encoding|arc-seal|dkim-signature)[ \t]*:",
    re.IGNORECASE | re.MULTILINE,
)

# The headers in which clients mark deleted mail, less the usual values that surely do not.
FLAG_HEADERS = (
    rb"x-(?:mozilla-status(?!: \w{3}[0-7]\s|2: \w\w0\w{5}\s)|status:(?![ aft]*+\r?\n)"
    rb"|evolution:|imap:)"
)

_NAME = rb"[!-9;-~]{1,100}+[ \t]{0,9}:"
# Some delivery agents keep an earlier envelope line, quoted, under their own.
_FROM_LINE = (
    rb"(?![ \t]*+:)((?: |\xc2\xa0)[^\n]{0,600}+|\r?)\n(?:>From [^\n]{0,300}+\n)?(?=%b)" % _NAME
)
_OPENING = re.compile(b"From" + _FROM_LINE)

# The rest are compiled on first use, which one message in a file never comes to.
# Files that were joined keep their byte order marks.
_CANDIDATE = rb"From(?:(?<=\nFrom)|(?<=\n\xef\xbb\xbfFrom))" + _FROM_LINE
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
_HEADERS = rb"(?:%b[^\n]*+\n(?:[ \t][^\n]*+\n)*+)*+(\r?\n|[^\n]*+\Z)?" % _NAME
_DELIVERED = rb"(?im)^(?:received|return-path|delivered-to|message-id):"
_LENGTH = rb"(?i)\ncontent-length:[ \t]*+(\d{1,9})[ \t\r]*+\n"

_LOOKAHEAD = 1 << 15  # enough for a separator and the headers that vouch for it
_MAX_QUOTED = 100_000  # lines of one message; each costs memory to unquote


def opening_length(head: bytes) -> int:
    """Return the length of the "From " line that opens an mbox, or 0 if `head` opens none."""
    opening = _OPENING.match(head)
    return opening.end() if opening else 0


def header_finder(*names: bytes) -> Callable[..., object]:
    """Return a quick test of whether a message has a header whose name begins as one of these."""
    initials = b"".join(name[:1].lower() + name[:1].upper() for name in names)
    wanted = rb"(?i:%b)" % b"|".join(names)
    # Passing over a whole line is much quicker than searching through it.
    others = rb"(?:[^\r\n%b].*+\n)*+" % initials
    return re.compile(rb"%b(?:(?!%b)[^\r\n].*+\n%b)*+%b" % (others, wanted, others, wanted)).match


def split_mbox(head: bytes, blocks: Iterator[bytes]) -> Iterator[tuple[bytes, bool, bool]]:
    """Yield each message, whether another follows, and whether it may have a client's flags.

    If `blocks` raises OSError, that comes after the messages that are whole.
    """
    opening = _OPENING.match(head)
    assert opening
    buffer = bytearray(head[opening.end() :])
    mbox = _Mbox(buffer, blocks)
    next_from, has_notes = _shortcuts()
    line: bytes | None = opening[1]
    while line is not None:
        # Most messages have no quoting, and end at the next dated separator.
        found = next_from(buffer)
        usual = found and found.lastindex
        noted = not (found and usual) or bool(has_notes(buffer, 0, found.start()))
        if found and usual and not (noted and mbox.declared_end(found.start())):
            raw, line = _cut(buffer, found.start()), found[1]
            del buffer[: found.end()]
        elif found or mbox.fill(len(buffer) + 1) or mbox.fault:
            raw, line = mbox.take(line)
        else:
            raw, line = _cut(buffer, len(buffer)), None
        yield raw, line is not None, noted


@cache
def _shortcuts() -> tuple[Callable[[bytearray], re.Match[bytes] | None], Callable[..., object]]:
    usual = rb"(?<=\nFrom)(?!%b)(?=%b)%b" % (_GIT_PATCH, _DATED, _FROM_LINE)
    any_other = rb"(?<=[\n>\xbf]From)[ \r\n\xc2]"
    next_from = re.compile(rb"From(?:%b|%b)" % (usual, any_other)).search
    return next_from, header_finder(b"content-length", FLAG_HEADERS)


class _Mbox:
    """The unread part of an mbox. The buffer starts at the first header of a message."""

    def __init__(self, buffer: bytearray, blocks: Iterator[bytes]) -> None:
        self._buffer = buffer
        self._blocks = blocks
        self._recounts = 8 * len(buffer)  # bytes; false lengths must not make the work quadratic
        self.fault: OSError | None = None

    def take(self, opening: bytes) -> tuple[bytes, bytes | None]:
        """Remove the message below `opening`. Return it, and the next separator if there is one."""
        buffer = self._buffer
        end, after, line = self._next_separator(0, opening)
        if line is not None and (declared := self.declared_end(end)):
            end, after, line = self._next_separator(declared, None)
        if line is None and self.fault:
            raise self.fault
        raw = _cut(buffer, end)
        del buffer[:after]
        return re.sub(rb"\n>(?=>*+From )", b"\n", raw, count=_MAX_QUOTED), line

    def fill(self, size: int) -> bool:
        """Read until the buffer holds `size` bytes, and say whether it does."""
        try:
            while len(self._buffer) < size and (block := next(self._blocks, b"")):
                self._buffer += block
                self._recounts += 8 * len(block)
        except OSError as error:
            self.fault, self._blocks = error, iter(())
        return len(self._buffer) >= size

    def _next_separator(self, start: int, opening: bytes | None) -> tuple[int, int, bytes | None]:
        """Return the next separator's span and text. With no `opening`, any candidate will do."""
        buffer = self._buffer
        while True:
            if found := re.compile(_CANDIDATE).search(buffer, start):
                line, end, start = bytes(found[1]), found.start(), found.end()
                end = buffer.rfind(b"\n", 0, end) + 1
                if opening is None or self._separates(line, end, start, opening):
                    return end, start, line
                continue
            start = max(start, len(buffer) - _LOOKAHEAD)
            if start > MAX_BYTES + _LOOKAHEAD:
                del buffer[MAX_BYTES : start - _LOOKAHEAD]
                start = MAX_BYTES + _LOOKAHEAD
            if not self.fill(len(buffer) + 1):
                return len(buffer), len(buffer), None

    def _separates(self, line: bytes, start: int, end: int, opening: bytes) -> bool:
        # A mailbox that was copied from a web page has no-break spaces.
        line, opening = line.replace(b"\xc2\xa0", b" "), opening.replace(b"\xc2\xa0", b" ")
        if re.match(_DATED, line):
            # People paste git's patches into mail, first line and all.
            pasted = b" 2001" in line and re.match(_GIT_PATCH, line)
            return not pasted or bool(re.match(_GIT_PATCH, opening))
        self.fill(end + _LOOKAHEAD)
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

    def declared_end(self, separator: int) -> int | None:
        """Return where Content-Length ends this message, if that is believable and further on."""
        buffer = self._buffer
        first_line = buffer.find(b"\n")
        crlf = buffer.endswith(b"\r", 0, first_line)
        blank = buffer.find(b"\n\r\n" if crlf else b"\n\n", 0, separator)
        length = re.search(_LENGTH, b"\n" + buffer[: blank + 1])
        if not length:
            return None
        body, size = blank + 2 + crlf, int(length[1])
        if separator - 4 <= body + size <= separator:
            return None
        ends = [body + size]
        if crlf and size <= min(self._recounts, MAX_BYTES // 8):  # counted before CRs were added?
            self._recounts -= size
            self.fill(body + 2 * size)
            lines = buffer[body : body + 2 * size].replace(b"\r\n", b"\n").count(b"\n", 0, size)
            ends.append(body + size + lines)
        return next((end for end in ends if separator < end <= MAX_BYTES and self._ends(end)), None)

    def _ends(self, end: int) -> bool:
        self.fill(end + _LOOKAHEAD)
        if end > len(self._buffer):
            return False
        gap = self._buffer[end : end + 4]
        after = end + len(gap) - len(gap.lstrip(b"\r\n"))
        after += 3 * self._buffer.startswith(BOM_UTF8, after)
        return after >= len(self._buffer) or bool(re.compile(_CANDIDATE).match(self._buffer, after))


def _cut(buffer: bytearray, end: int) -> bytes:
    """Return the message that ends here, less the blank line that an mbox adds to each."""
    if buffer[end - 2] == 0x0A == buffer[end - 1]:
        end -= 1
    elif buffer[end - 2] == 0x0D and buffer.endswith(b"\n\r\n", 0, end):
        end -= 2
    return bytes(memoryview(buffer)[: end if end < MAX_BYTES else MAX_BYTES])
