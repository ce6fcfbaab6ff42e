"""A block of headers: where it ends, its fields, and their text.

Values stay as they came, a byte to a character, until `decode_header`. Most are never decoded.
"""

import re
from itertools import groupby, islice
from operator import itemgetter

from spamfilter.mail.charsets import to_text
from spamfilter.mail.decoding import word_decode
from spamfilter.mail.limits import MAX_HEAD_BYTES, MAX_HEADER_BYTES, MAX_HEADER_CHARS, MAX_HEADERS

_FIELD = rb"[!-9;-~]++[ \t]*+:.*+(?:\n[ \t].*+)*+"
_HEAD = re.compile(rb"(?:%s\n?)*+" % _FIELD)
_NAME = re.compile(r"([!-9;-~]++)[ \t]*+")
_SMALL_HEAD_BYTES = 1 << 14
_FOLD = re.compile(r"\n[ \t]++")
_ESSENTIAL = rb"(?i)\n(?=content-[td]|subject|from)(%s)" % _FIELD
# As in clients, a word may touch other text, and hold spaces, question marks and raw bytes.
_ENCODED_WORD = re.compile(
    r"=\?([^?\s*]{0,40}+)(?:\*[\w-]*+)?\?([bqBQ])\?((?:[^?]++|\?(?!=|[bqBQ]\?))*+)\?="
)


class _Names(dict[str, str]):
    """Names in lower case by how they are written, or "" for what is no name."""

    def __missing__(self, written: str) -> str:
        found = _NAME.fullmatch(written)
        name = found[1][:MAX_HEADER_CHARS].lower() if found else ""
        if len(self) >= 4096:
            self.clear()
        if len(written) <= MAX_HEADER_CHARS:
            self[written] = name
        return name


_NAMES = _Names()


def head_end(source: bytes, start: int, end: int) -> int:
    """Return where the headers stop: at the first line that is not one, as in Postfix."""
    limit = start + MAX_HEAD_BYTES
    found = _HEAD.match(source, start, min(end, limit))
    stop = found.end() if found else start
    if limit < end and source.find(b"\n", stop, limit) < 0:  # they run on past the limit
        return source.find(b"\n\n", stop - 1, end) + 1 or end
    return stop


def read_head(source: bytes, start: int, end: int) -> tuple[list[tuple[str, str]], int]:
    """Return each header's name, in lower case, and its unfolded value; and where they stop."""
    # Nearly every block is small and ends at a blank line, which is quick to find and to check.
    stop = source.find(b"\n\n", start, min(end, start + _SMALL_HEAD_BYTES))
    if stop > start and (headers := _split(source[start:stop])):
        return headers, stop + 1
    stop = head_end(source, start, end)
    head = source[start : min(stop, start + MAX_HEAD_BYTES)].removesuffix(b"\n")
    is_small = len(head) <= 2 * _SMALL_HEAD_BYTES
    return (is_small and _split(head)) or _split(_trimmed(head)), stop


def decode_header(value: str) -> str:
    """Return the text of a value, with its encoded words and its UTF-8 decoded."""
    if "=?" not in value:
        return value if value.isascii() else to_text(value.encode("latin-1"))
    pieces = []  # as (charset, bytes)
    end = 0
    for word in _ENCODED_WORD.finditer(value):
        if (between := value[end : word.start()]).strip(" \t"):
            pieces.append(("", between.encode("latin-1")))
        pieces.append((word[1].lower(), word_decode(word[3].encode("latin-1"), word[2])))
        end = word.end()
    pieces.append(("", value[end:].encode("latin-1")))
    # Neighbours in one charset are decoded together, as a character may be split between them.
    runs = groupby(pieces, itemgetter(0))
    return "".join([to_text(b"".join([data for _, data in run]), label) for label, run in runs])


def _split(head: bytes) -> list[tuple[str, str]]:
    """Return a block's headers, or none if there are too many or some line is not one."""
    lines = " ".join(_FOLD.split(head.decode("latin-1"))).split("\n")
    if len(lines) > 2 * MAX_HEADERS:
        return []
    headers = []
    for line in lines:
        written, colon, value = line.partition(":")
        if not (colon and (name := _NAMES[written])):
            return []
        headers.append((name, value.strip(" \t")))
    return headers


def _trimmed(head: bytes) -> bytes:
    """Cut an outsize block down, keeping the headers that a reader cannot do without."""
    first = [found[0] for found in islice(re.finditer(_FIELD, head), MAX_HEADERS)]
    passed = sum(map(len, first)) + len(first) - 1
    later = [found[1] for found in islice(re.compile(_ESSENTIAL).finditer(head, passed), 20)]
    fields = (field[:MAX_HEADER_BYTES].rstrip() for field in first + later)
    return b"\n".join(field for field in fields if b":" in field)
