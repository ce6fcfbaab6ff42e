"""A message as a tree of parts, however it is broken.

fast-mail-parser decodes headers and text. The parts are split here, because the library refuses
a whole message for one bad part or for its depth, and a spammer would only have to supply one.
"""

import binascii
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from fast_mail_parser import DecodeError, parse_email, parse_email_tree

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
    declared = first.get("content-type", "")[:MAX_HEADER_BYTES]
    disposition = first.get("content-disposition", "")[:MAX_HEADER_BYTES]
    found = _TYPE.match(declared)
    filename = _filename(declared, disposition) if disposition or "name" in declared.lower() else ""
    return Part(
        headers,
        found[0].lower() if found else default_type,
        {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(declared)},
        first.get("content-transfer-encoding", "").strip(' \t";').lower(),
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
            pending += [
                (child, shown and (chosen is None or child is chosen), depth + 1)
                for child in reversed(children)
            ]
        yield part, shown


def decode_text(part: Part, limit: int) -> str:
    """Return the text in the first `limit` bytes of a part's body."""
    body = part.source[part.start : min(part.end, part.start + limit)]
    charset = part.parameters.get("charset", "us-ascii")
    try:
        return _decode(body, part.encoding, charset)
    except DecodeError:
        return _decode(_salvage_base64(body), "8bit", charset)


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
            decode = _salvage_base64 if part.encoding == "base64" else binascii.a2b_qp
            source = normalise(decode(source[part.start : min(end, part.start + (1 << 20))]))
            start, end = 0, len(source)
        else:
            start = _first_header(source, part.start, end)
        yield parse_part(source, start, end)._replace(is_forwarded=True)
        return
    default_type = "message/rfc822" if part.type == "multipart/digest" else "text/plain"
    empty = True
    for start, stop in _spans(part):
        empty = False
        yield parse_part(source, start, stop, default_type)
    if empty:  # the boundary never came, so the body is all that there is
        yield part._replace(type="text/plain", filename="", is_file=False, is_forwarded=False)


def _spans(part: Part) -> Iterator[tuple[int, int]]:
    """Yield the span between each two boundaries. The closing one may be missing."""
    source, end = part.source, part.end
    delimiter = b"\n--" + part.parameters.get("boundary", "").rstrip().encode("latin-1")
    start = None
    position = part.start - 1
    # Lines that only begin like the boundary are passed over, but not without end.
    for _ in range(20 * MAX_PARTS):
        found = source.find(delimiter, position, end)
        if found < 0:
            break
        position = source.find(b"\n", found + len(delimiter), end)
        position = end if position < 0 else position
        rest = source[found + len(delimiter) : position].rstrip()
        if rest in (b"", b"--"):
            if start is not None:
                yield min(start, found), found
            if rest:
                return
            start = min(position + 1, end)
    if start is not None:
        yield start, end


def _chosen(alternatives: list[Part]) -> Part | None:
    """Return the alternative that a client shows: the last rich one, or else the last plain."""
    filled = [part for part in reversed(alternatives) if part.end - part.start > 2]
    rich = (part for part in filled if part.type.startswith(("text/html", "multipart/")))
    plain = (part for part in filled if part.type == "text/plain")
    return next(rich, None) or next(plain, None)


def _decode(body: bytes, encoding: str, charset: str) -> str:
    head = f'Content-Type: text/plain; charset="{charset}"\nContent-Transfer-Encoding: {encoding}'
    return "".join(parse_email(head.encode() + b"\n\n" + body).text_plain)


def _salvage_base64(body: bytes) -> bytes:
    """Decode base64 that is cut short or littered. Text that was never encoded stays as it is."""
    # Only the start is judged, up to any padding, as a list may have added a plain footer.
    start = re.sub(rb"(?s)(?<==)\n.*|\n", b"", body[:400].strip())[:60]
    if len(re.sub(rb"[A-Za-z0-9+/=]", b"", start)) * 10 > len(start):
        return body
    chunks = re.sub(rb"[^A-Za-z0-9+/=]+", b"", body).split(b"=", 10_000)
    # One character left over from a group of four holds less than a byte.
    return b"".join(
        binascii.a2b_base64(chunk[: len(chunk) - (len(chunk) % 4 == 1)] + b"==")
        for chunk in (chunk.replace(b"=", b"") for chunk in chunks)
    )
