"""A message as a tree of parts, however it is broken.

fast-mail-parser decodes headers and text. The parts are split here, because the library refuses
a whole message for one bad part or for its depth, and a spammer would only have to supply one.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from fast_mail_parser import parse_email_tree

from spamfilter.mail.decoding import charset_decode, transfer_decode
from spamfilter.mail.formats import without_emlx
from spamfilter.mail.headers import head_end, split_headers
from spamfilter.mail.limits import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_HEADER_BYTES,
    MAX_PARTS,
)

# What a file may hold before the first header: a BOM, blank lines, an mbox line.
_LEAD_IN = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:>?From (?![ \t]*:).*\n)?")
_BARE_CR = re.compile(rb"\r(?!\r?\n)")
_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII)
_PARAMETER = re.compile(r';\s*+([\w-]++)\s*+=\s*+(?:"([^"]*+)|([^;\s]*+))')
_ENCODING = re.compile(r"[\w-]+", re.ASCII)
_META_CHARSET = re.compile(rb"(?i)<meta[^<>]*?charset\s*=[\s\"']*([\w-]+)")
_BOUNDARY_END = re.compile(rb"(?:--)?[ \t]*+(?:\n|\Z)")
_LIKELY_BOUNDARY = re.compile(rb"(?i)\n--(\S[^\n]{0,200})\ncontent-")

MAX_ENCODED_FORWARD = 1 << 18  # bytes; a forwarded message should not be encoded at all


class Part(NamedTuple):
    """One node of the tree. Its body is a span, so that an attachment is never copied."""

    headers: list[tuple[str, str]]  # as `split_headers` gives them
    type: str
    parameters: dict[str, str]
    encoding: str
    filename: str
    is_file: bool  # attached, rather than part of what the message says
    source: bytes
    start: int
    end: int
    is_forwarded: bool = False  # a whole message inside another


def normalise(raw: bytes) -> bytes:
    """Return the message from its first header on, with LF line ends."""
    raw = raw[:MAX_BYTES]
    if b"\r" in raw:
        raw = _BARE_CR.sub(b" " if b"\n" in raw else b"\n", raw, 100_000).replace(b"\r", b"")
    return without_emlx(raw[_first_header(raw, 0, len(raw)) :])


def parse_part(source: bytes, start: int, end: int, default_type: str = "text/plain") -> Part:
    """Read the headers of the part that spans `start` to `end`."""
    body = head_end(source, start, end)
    headers = split_headers(source[start:body])
    first = dict(reversed(headers))
    declared = _without_comments(first.get("content-type", "")[:MAX_HEADER_BYTES])
    encoding = _ENCODING.search(_without_comments(first.get("content-transfer-encoding", "")))
    disposition = first.get("content-disposition", "")[:MAX_HEADER_BYTES]
    found = _TYPE.match(declared)
    parameters = reversed(_PARAMETER.findall(declared))  # the first of a name counts
    filename = _filename(declared, disposition) if disposition or "name" in declared.lower() else ""
    return Part(
        headers,
        found[0].lower() if found else default_type,
        {name.lower(): quoted or bare for name, quoted, bare in parameters},
        encoding[0].lower() if encoding else "",
        filename,
        bool(filename) and disposition.lower().startswith("attachment"),
        source,
        min(body + source.startswith(b"\n", body), end),
        end,
    )


def walk(root: Part) -> Iterator[tuple[Part, bool]]:
    """Yield each part within the limits, depth first, and whether a mail client shows it."""
    pending = [(root, True, 0)]
    room = MAX_PARTS
    unscanned = 4 * MAX_BYTES  # each level of nesting scans its bytes again
    while pending:
        part, shown, depth = pending.pop()
        if part.type.startswith(("multipart/", "message/")) and depth < MAX_DEPTH:
            unscanned -= part.end - part.start
            children = list(islice(_children(part), room if unscanned > 0 else 0))
            room -= len(children)
            chosen = _chosen(children) if part.type == "multipart/alternative" else None
            # The chosen one comes first, before the others can use up the room.
            others = [child for child in reversed(children) if child is not chosen]
            pending += [(child, shown and not chosen, depth + 1) for child in others]
            pending += [(chosen, shown, depth + 1)] if chosen else []
        yield part, shown


def decode_text(part: Part, limit: int) -> str:
    """Return the text in the first `limit` bytes of a part's body."""
    data = _decoded(part, limit)
    charset = part.parameters.get("charset")
    if not charset and part.type == "text/html" and (meta := _META_CHARSET.search(data, 0, 2048)):
        charset = meta[1].decode()
    return charset_decode(data, charset or "us-ascii")


def _decoded(part: Part, limit: int) -> bytes:
    return transfer_decode(
        part.source[part.start : min(part.end, part.start + limit)], part.encoding
    )


def _without_comments(value: str) -> str:
    return re.sub(r'("[^"]*+"?)|\([^()]*+\)', r"\1", value).strip() if "(" in value else value


def _first_header(source: bytes, start: int, end: int) -> int:
    found = _LEAD_IN.match(source, start, end)
    return found.end() if found else start


def _filename(content_type: str, disposition: str) -> str:
    head = f"Content-Type: {content_type}\nContent-Disposition: {disposition}\n\n"
    return parse_email_tree(head.encode("latin-1"), mode="metadata").filename


def _children(part: Part) -> Iterator[Part]:
    source, end = part.source, part.end
    if part.type.startswith("message/"):
        if part.encoding in ("base64", "quoted-printable"):
            source = normalise(_decoded(part, MAX_ENCODED_FORWARD))
            start, end = 0, len(source)
        else:
            start = _first_header(source, part.start, end)
        yield parse_part(source, start, end)._replace(is_forwarded=True)
        return
    boundary = part.parameters.get("boundary", "").rstrip().encode("latin-1")
    first = _next_boundary(source, b"\n--" + boundary, part.start - 1, end) if boundary else None
    # Clients differ on a boundary that is oddly declared, so the body's own is trusted.
    if first is None and (
        found := _LIKELY_BOUNDARY.search(source, part.start - 1, part.start + 10_000)
    ):
        boundary, first = found[1].rstrip(), found.start()
    if first is None or first >= end:  # the body is all that there is
        yield part._replace(type="text/plain", filename="", is_file=False, is_forwarded=False)
        return
    default_type = "message/rfc822" if part.type == "multipart/digest" else "text/plain"
    delimiter = b"\n--" + boundary
    while first is not None and not source.startswith(b"--", first + len(delimiter), end):
        line_end = source.find(b"\n", first + len(delimiter), end)
        if line_end < 0:
            break
        first = _next_boundary(source, delimiter, line_end, end)
        stop = end if first is None else first  # the closing boundary may be missing
        yield parse_part(source, min(line_end + 1, stop), stop, default_type)


def _next_boundary(source: bytes, delimiter: bytes, start: int, end: int) -> int | None:
    found = source.find(delimiter, start, end)
    if found < 0:
        return None
    if _BOUNDARY_END.match(source, found + len(delimiter), end):
        return found
    # This line only begins like it. A pattern is slow to make, but quick to pass many such.
    exact = re.compile(re.escape(delimiter) + _BOUNDARY_END.pattern).search(source, found, end)
    return exact.start() if exact else None


def _chosen(alternatives: list[Part]) -> Part | None:
    """Return the alternative that a client shows: the last rich one, or else the last plain."""
    filled = [part for part in reversed(alternatives) if part.end - part.start > 2]
    rich = (part for part in filled if part.type.startswith(("text/html", "multipart/")))
    plain = (part for part in filled if part.type == "text/plain")
    return next(rich, None) or next(plain, None)
