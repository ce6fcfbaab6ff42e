"""A message as a tree of parts, however it is broken.

The parts are split here, because libraries refuse a whole message for one bad part or for its
depth, and a spammer would only have to supply one.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from spamfilter.mail.charsets import to_text
from spamfilter.mail.decoding import transfer_decode
from spamfilter.mail.emlx import without_emlx
from spamfilter.mail.headers import decode_header, read_head
from spamfilter.mail.limits import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_ENCLOSED_BYTES,
    MAX_HEADER_BYTES,
    MAX_PARTS,
)
from spamfilter.mail.line_ends import with_lf
from spamfilter.mail.parameters import split_parameters
from spamfilter.mail.signed import signed_content

# What a file may hold before the first header: a BOM, blank lines, an mbox line.
_LEAD_IN = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:>?From (?![ \t]*+:).*+\n)?")
_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII)
_ENCODING = re.compile(r"[\w-]+", re.ASCII)
_OWN_CHARSET = re.compile(
    rb"(?i)<(?:meta[^<>]*?charset|\?xml[^<>]*?encoding)\s*+=[\s\"']*+([\w-]{1,40})"
)
_BOUNDARY_END = re.compile(rb"(?:--)?[ \t]*+(?:\n|\Z)")
_LIKELY_BOUNDARY = re.compile(rb"(?i)\n--(\S[^\n]{0,200}+)\ncontent-")
_SIGNED = ("application/pkcs7-mime", "application/x-pkcs7-mime")
_CONTAINERS = ("multipart/", "message/", *_SIGNED)

# Splitting has one allowance of work, in bytes scanned. Each level of nesting scans its bytes
# again, and these cost as much as so many bytes.
_WORK = 2 * MAX_BYTES
_HEADER_BYTE_COST = 300
_FALSE_BOUNDARY_COST = 1000


class Part(NamedTuple):
    """One node of the tree. Its body is a span, so that an attachment is never copied."""

    headers: list[tuple[str, str]]  # as `read_head` gives them
    type: str
    parameters: Mapping[str, str]
    encoding: str
    filename: str
    is_file: bool  # attached, rather than part of what the message says
    source: bytes
    start: int
    end: int
    is_forwarded: bool = False  # a whole message inside another


def normalise(raw: bytes) -> bytes:
    """Return the message from its first header on, with LF line ends."""
    raw = with_lf(raw, MAX_BYTES)
    return without_emlx(raw[_first_header(raw, 0, len(raw)) :])


def parse_part(source: bytes, start: int, end: int, default_type: str = "text/plain") -> Part:
    """Read the headers of the part that spans `start` to `end`."""
    headers, body = read_head(source, start, end)
    first = dict(reversed(headers))
    kind, parameters = _content_type(first.get("content-type", "")[:MAX_HEADER_BYTES])
    disposition = first.get("content-disposition", "")[:MAX_HEADER_BYTES]
    filename = split_parameters(disposition).get("filename") if ";" in disposition else ""
    filename = filename or parameters.get("name", "")
    if kind == "application/octet-stream" and filename.lower().endswith(".p7m"):
        kind = _SIGNED[0]  # as RFC 8551, 3.10, has clients do
    return Part(
        headers,
        kind or default_type,
        parameters,
        _encoding(first.get("content-transfer-encoding", "")[:MAX_HEADER_BYTES]),
        filename and decode_header(filename),
        bool(filename) and disposition.lower().startswith("attachment"),
        source,
        min(body + source.startswith(b"\n", body), end),
        end,
    )


def walk(root: Part, texts_found: Callable[[], int] | None = None) -> Iterator[tuple[Part, bool]]:
    """Yield each part within the limits, depth first, and whether a mail client shows it.

    Alternatives come best first. The one that shows is the first in which the caller finds any
    text, which `texts_found` tells by rising. Without that, it is simply the first.
    """
    if not root.type.startswith(_CONTAINERS):
        return iter([(root, True)])
    splitter = Splitter()
    progress = texts_found or count().__next__

    def visit(part: Part, shown: bool, depth: int) -> Iterator[tuple[Part, bool]]:
        yield part, shown
        if not part.type.startswith(_CONTAINERS) or depth >= MAX_DEPTH:
            return
        children = list(splitter.parts(part))
        has_choice = part.type == "multipart/alternative"
        if has_choice:
            children.sort(key=_appeal)
            children.reverse()  # so that the last of equals comes first
        is_chosen = False
        for child in children:
            before = progress()
            # Clients show an invitation beside whichever text they choose.
            is_passed_over = is_chosen and child.type != "text/calendar"
            yield from visit(child, shown and not is_passed_over, depth + 1)
            is_chosen |= has_choice and progress() > before

    return visit(root, True, 0)


def decode_body(part: Part, limit: int) -> bytes:
    """Return the content of the first `limit` bytes of a part's body."""
    body = part.source[part.start : min(part.end, part.start + limit)]
    return transfer_decode(body, part.encoding)


def decode_text(part: Part, limit: int) -> str:
    """Return the text in the first `limit` bytes of a part's body."""
    data = decode_body(part, limit)
    charset = part.parameters.get("charset", "")
    if not charset and part.type != "text/plain" and (own := _OWN_CHARSET.search(data, 0, 2048)):
        # A tag that could be read as ASCII cannot be in UTF-16, or the like, whatever it claims.
        claimed = own[1].decode()
        charset = claimed if to_text(b"<a+b>", claimed) == "<a+b>" else ""
    return to_text(data, charset)


class Splitter:
    """Finds the parts inside parts, within the limits of one message."""

    def __init__(self) -> None:
        self._parts_left = MAX_PARTS
        self._enclosed_left = MAX_ENCLOSED_BYTES
        self._work_left = _WORK

    def parts(self, part: Part) -> Iterator[Part]:
        """Yield the parts directly inside a multipart, a forwarded message or signed data."""
        if self._parts_left <= 0 or self._work_left <= 0:
            return
        if part.type.startswith("multipart/"):
            self._work_left -= part.end - part.start
            yield from self._between_boundaries(part)
        elif part.type in _SIGNED:
            if content := normalise(signed_content(self._decoded(part))):
                yield self._parse(content, 0, len(content))
        elif part.encoding in ("base64", "quoted-printable"):
            content = normalise(self._decoded(part))
            yield self._parse(content, 0, len(content))._replace(is_forwarded=True)
        else:
            start = _first_header(part.source, part.start, min(part.end, part.start + 10_000))
            yield self._parse(part.source, start, part.end)._replace(is_forwarded=True)

    def _parse(self, source: bytes, start: int, end: int, default: str = "text/plain") -> Part:
        part = parse_part(source, start, end, default)
        self._parts_left -= 1
        self._work_left -= _HEADER_BYTE_COST * (part.start - start)
        return part

    def _decoded(self, part: Part) -> bytes:
        size = min(part.end - part.start, self._enclosed_left // 2)
        self._enclosed_left -= size
        return decode_body(part, size)

    def _between_boundaries(self, part: Part) -> Iterator[Part]:
        source, start, end = part.source, max(part.start - 1, 0), part.end
        boundary = part.parameters.get("boundary", "").rstrip().encode("latin-1")
        at = self._find(source, b"\n--" + boundary, start, end) if boundary else end
        # Clients differ on a boundary that is oddly declared, so the body's own is trusted.
        if at == end and (found := _LIKELY_BOUNDARY.search(source, start, start + 10_000)):
            boundary, at = found[1].rstrip(), found.start()
        if at >= end:  # the body is all that there is
            yield part._replace(type="text/plain", filename="", is_file=False, is_forwarded=False)
            return
        default_type = "message/rfc822" if part.type == "multipart/digest" else "text/plain"
        delimiter = b"\n--" + boundary
        while at < end and not source.startswith(b"--", at + len(delimiter), end):
            line_end = source.find(b"\n", at + len(delimiter), end)
            if line_end < 0 or self._parts_left <= 0 or self._work_left <= 0:
                break
            at = self._find(source, delimiter, line_end, end)
            yield self._parse(source, min(line_end + 1, at), at, default_type)

    def _find(self, source: bytes, delimiter: bytes, start: int, end: int) -> int:
        """Return where the next boundary's line begins, or `end`, as the last may be missing."""
        while (at := source.find(delimiter, start, end)) >= 0 and self._work_left > -MAX_BYTES:
            start = at + len(delimiter)
            if _BOUNDARY_END.match(source, start, end):
                return at
            self._work_left -= _FALSE_BOUNDARY_COST  # this line only begins like it
        return end


@lru_cache(256)
def _content_type(value: str) -> tuple[str, Mapping[str, str]]:
    declared = _without_comments(value)
    found = _TYPE.match(declared)
    return found[0].lower() if found else "", split_parameters(declared)


@lru_cache(32)
def _encoding(value: str) -> str:
    found = _ENCODING.search(_without_comments(value))
    return found[0].lower() if found else ""


def _without_comments(value: str) -> str:
    return re.sub(r'("[^"]*+"?)|\([^()]*+\)', r"\1", value).strip() if "(" in value else value


def _first_header(source: bytes, start: int, end: int) -> int:
    found = _LEAD_IN.match(source, start, end)
    return found.end() if found else start


def _appeal(alternative: Part) -> tuple[bool, bool]:
    """Clients prefer rich text to plain, and either to a type that they may not know."""
    kind = alternative.type
    return kind.startswith(("text/html", "multipart/")), kind == "text/plain"
