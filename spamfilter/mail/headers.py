"""A block of headers: where it ends, its fields, and their text.

Values stay as they came, a byte to a character, until `decode_header`. Most are never decoded.
"""

import re
from itertools import islice, repeat

from fast_mail_parser import parse_email

from spamfilter.mail.limits import MAX_HEADER_BYTES, MAX_HEADERS

_FIELD = rb"[!-9;-~]++[ \t]*+:.*+(?:\n[ \t].*+)*+"
_HEAD = re.compile(rb"(?:%s\n?)*+" % _FIELD)
_FOLD = re.compile(r"\n[ \t]+")
_ESSENTIAL = rb"(?i)\n(?=content-[td]|subject|from)(%s)" % _FIELD
_ENCODED_WORD = r"=\?[\w-]++\?[bqBQ]\?[ ->@-~]*+\?="


def head_end(source: bytes, start: int, end: int) -> int:
    """Return where the headers stop: at the first line that is not one, as in Postfix."""
    found = _HEAD.match(source, start, end)
    return found.end() if found else start


def split_headers(head: bytes) -> list[tuple[str, str]]:
    """Return each header's name, in lower case, and its unfolded value."""
    if len(head) > 8 * MAX_HEADER_BYTES or head.count(b"\n") > 2 * MAX_HEADERS:
        head = _trimmed(head)
    lines = _FOLD.sub(" ", head.decode("latin-1")).split("\n")
    fields = map(str.partition, lines, repeat(":"))
    return [(name.rstrip().lower(), value.strip(" \t")) for name, _, value in fields if name]


def decode_header(value: str) -> str:
    """Return the text of a value, with its encoded words and its UTF-8 decoded."""
    if value.isascii() and "=?" not in value:
        return value
    text = _decoded(value.encode("latin-1"))
    if "=?" not in text:
        return text
    # Clients also decode words that touch other text, though RFC 2047 says not to.
    return re.sub(_ENCODED_WORD, lambda word: _decoded(word[0].encode()), text)


def _decoded(value: bytes) -> str:
    return parse_email(b"Subject: %s\n\n" % value, mode="metadata").subject


def _trimmed(head: bytes) -> bytes:
    """Cut an outsize block down, keeping the headers that a reader cannot do without."""
    first = [found[0] for found in islice(re.finditer(_FIELD, head), MAX_HEADERS)]
    passed = sum(map(len, first)) + len(first) - 1
    later = [found[1] for found in islice(re.compile(_ESSENTIAL).finditer(head, passed), 20)]
    return b"\n".join(field[:MAX_HEADER_BYTES].rstrip() for field in first + later)
