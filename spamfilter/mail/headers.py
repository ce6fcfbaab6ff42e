"""A block of headers: where it ends, its values by name, their text and their parameters.

Values stay as they came, folded and a byte to a character, as most are never looked at.
"""

import re
from itertools import groupby
from operator import itemgetter
from typing import TypeVar

from spamfilter.mail.decoding import to_text, word_decode
from spamfilter.mail.excerpts import beginning
from spamfilter.mail.limits import MAX_HEAD_BYTES, MAX_HEADER_BYTES, MAX_HEADERS

T = TypeVar("T")

_HEAD = re.compile(rb"(?:[!-9;-~]++[ \t]*+:.*+(?:\n[ \t].*+)*+\n?)*+")
_NAME = re.compile(r"\n([!-9;-~]{1,200}+)[!-9;-~]*+[ \t]*+:[ \t]*+")  # a longer name is cut
_FOLD = re.compile(r"\n[ \t]*+")
# A client finds these however many headers come first.
_ESSENTIAL = (
    r"(?ai)\n(from|subject|content-(?:type|transfer-encoding|disposition))[ \t]*+:"
    r"(.*+(?:\n[ \t].*+)*+)"
)
_LATE_HEADERS = 20
# As in clients, a word may touch other text, and hold spaces, question marks and raw bytes.
_ENCODED_WORD = re.compile(
    r"=\?([^?\s*]{0,40}+)(?:\*[\w-]*+)?\?([bqBQ])\?((?:[^?]++|\?(?!=|[bqBQ]\?))*+)\?="
)
_PARAMETER = re.compile(
    r';\s*+([\w*-]++)\s*+=\s*+(?:"((?:[^"\\]++|\\"(?!\s*+(?:;|\Z))|\\)*+)'
    r"|([^;\s]*+(?:\s++(?![\w-]++=)[^;\s]++)*+))",
    re.ASCII,
)
_SECTION = r"([\w-]+)\*(\d{0,3})(\*?)"


class Headers(dict[str, list[str]]):
    """Each name in lower case, with its values from the top down."""

    def __init__(self, names: list[str], values: list[str]) -> None:
        self.names = list(map(str.lower, names))  # in order, with repeats
        for name, value in zip(self.names, values, strict=True):
            if name in self:
                self[name].append(value)
            else:
                self[name] = [value]

    def first(self, name: str) -> str:
        """Return a name's first value, unfolded, or ""."""
        return unfold(self[name][0]) if name in self else ""


def head_end(source: bytes, start: int, end: int) -> int:
    """Return where the headers stop: at the first line that is not one, as in Postfix."""
    limit = start + MAX_HEAD_BYTES
    found = _HEAD.match(source, start, min(end, limit))
    stop = found.end() if found else start
    if limit < end and source.find(b"\n", stop, limit) < 0:  # they run on past the limit
        return source.find(b"\n\n", stop - 1, end) + 1 or end
    return stop


def split_headers(head: bytes) -> Headers:
    """Return the first MAX_HEADERS of a block, and the essential ones among the rest."""
    pieces = _NAME.split("\n" + head.decode("latin-1").removesuffix("\n"), MAX_HEADERS + 1)
    names, values = pieces[1::2], pieces[2::2]
    if len(names) > MAX_HEADERS:
        late = re.findall(_ESSENTIAL, f"\n{names.pop()}:{values.pop()}")
        for name, value in first_and_last(late, _LATE_HEADERS):
            names.append(name)
            values.append(value)
    return Headers(names, values)


def first_and_last(values: list[T], count: int) -> list[T]:
    """Return so many from each end. Of a repeated header, a client shows the first or the last."""
    return values if len(values) <= 2 * count else values[:count] + values[-count:]


def unfold(value: str, limit: int = MAX_HEADER_BYTES) -> str:
    """Return a value on one line, cut to size."""
    value = value[:limit]
    return (_FOLD.sub(" ", value) if "\n" in value else value).strip(" \t")


def raw_text(value: str) -> str:
    """Return a value with its UTF-8 decoded, but not its encoded words, which may hide syntax."""
    return value if value.isascii() else to_text(value.encode("latin-1"))


def decode_header(value: str) -> str:
    """Return the text of a value, with its UTF-8 and its encoded words decoded."""
    if "=?" not in value:
        return raw_text(value)
    pieces = []  # as (charset, bytes)
    end = 0
    for word in _ENCODED_WORD.finditer(value):
        if (between := value[end : word.start()]).strip(" \t\n"):
            pieces.append(("", between.encode("latin-1")))
        pieces.append((word[1].lower(), word_decode(word[3].encode("latin-1"), word[2])))
        end = word.end()
    if end < len(value):
        pieces.append(("", value[end:].encode("latin-1")))
    # Neighbours in one charset are decoded together, as a character may be split between them.
    runs = groupby(pieces, itemgetter(0))
    return "".join([to_text(b"".join([data for _, data in run]), label) for label, run in runs])


def shown_text(value: str, size: int) -> str:
    """Return the first characters of a value as a person sees it."""
    if len(value) <= size and value.isascii() and value.isprintable() and "=?" not in value:
        return " ".join(value.split())
    return beginning(decode_header(unfold(value)), size)


def as_raw(text: str) -> str:
    """Undo `raw_text`."""
    return text if text.isascii() else text.encode().decode("latin-1")


def split_parameters(value: str) -> dict[str, str]:
    """Return the parameters of a Content- header by name. The first of a name counts."""
    found: dict[str, str] = {}
    for written, quoted, bare in _PARAMETER.findall(value):
        name = written.lower()
        # Clients allow spaces in a file name that has no quotes.
        found.setdefault(name, quoted or (bare if "name" in name else bare.partition(" ")[0]))
    return found | _extended(found) if "*" in value else found


def _extended(parameters: dict[str, str]) -> dict[str, str]:
    """Return, as UTF-8, the values that come in sections or name a charset (RFC 2231)."""
    from urllib.parse import unquote_to_bytes  # most mail need not wait for it

    sections = [
        (found[1], int(found[2] or 0), not found[2] or bool(found[3]), value.encode("latin-1"))
        for name, value in parameters.items()
        if (found := re.fullmatch(_SECTION, name))
    ]
    charsets: dict[str, bytes] = {}
    joined: dict[str, bytes] = {}
    for name, _, is_escaped, data in sorted(sections):
        if is_escaped and name not in joined and data.count(b"'") > 1:
            charsets[name], _language, data = data.split(b"'", 2)
        joined[name] = joined.get(name, b"") + (unquote_to_bytes(data) if is_escaped else data)
    # Only whole values are decoded, as a character may be split between sections.
    values = {name: data.decode("latin-1") for name, data in joined.items()}
    for name, charset in charsets.items():
        values[name] = as_raw(to_text(joined[name], charset.decode("latin-1")))
    return values
