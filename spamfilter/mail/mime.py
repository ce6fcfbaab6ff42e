"""A message as a tree of parts, however it is broken.

The parts are split here, because libraries refuse a whole message for one bad part or for its
depth, and a spammer would only have to supply one.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from spamfilter.mail.decoding import to_text, transfer_decode
from spamfilter.mail.headers import (
    Headers,
    decode_header,
    head_end,
    split_headers,
    split_parameters,
)
from spamfilter.mail.limits import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_ENCLOSED_BYTES,
    MAX_HEAD_BYTES,
    MAX_PARTS,
)
from spamfilter.mail.normalising import emlx_span, find_message, first_header

SIGNED = ("application/pkcs7-mime", "application/x-pkcs7-mime")
CONTAINERS = ("multipart/", "message/", *SIGNED)
TRANSFER_ENCODINGS = ("base64", "quoted-printable")
# SpamAssassin's report wrapper has this type, and this mark on the original that it holds.
WRAPPER_TYPE, WRAPPER_MARK = "multipart/mixed", b"x-spam-type=original"

# What the parts of one message may have in all.
MAX_SEARCHED_BYTES = 2 * MAX_BYTES  # each level of nesting searches its bytes again
MAX_BOUNDARY_LINES = 100_000  # with the lines that only begin like one
MAX_PART_HEAD_BYTES = 1 << 19

_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII)
_BOUNDARY_END = re.compile(rb"(--)?[ \t]*+(?:\n|\Z)")
_LIKELY_BOUNDARY = rb"(?i)\n--(\S[^\n]{0,200}+)\ncontent-"
_OWN_CHARSET = rb"(?i)<(?:meta[^<>]*?charset|\?xml[^<>]*?encoding)\s*+=[\s\"']*+([\w-]{1,40})"
_NEAR = 10_000  # how far into a body its first boundary or header is looked for

_SIGNED_DATA = bytes.fromhex("06092a864886f70d010702")  # object identifiers, with their headers
_DATA = bytes.fromhex("06092a864886f70d010701")
_EXPLICIT, _OCTETS, _OCTETS_IN_PIECES = 0xA0, 0x04, 0x24
_MAX_PIECES = 5000


class Part(NamedTuple):
    """One node of the tree. It holds places in its source, so an attachment is never copied."""

    headers: Headers
    type: str
    parameters: Mapping[str, str]
    encoding: str
    filename: str
    source: bytes
    head_start: int
    head_end: int
    start: int  # of the body
    end: int

    def content(self, limit: int = MAX_BYTES) -> bytes:
        """Return what the first `limit` bytes of the body encode."""
        body = self.source[self.start : min(self.end, self.start + limit)]
        return transfer_decode(body, self.encoding)

    def text(self, limit: int = MAX_BYTES) -> str:
        """Return the text in the first `limit` bytes of the body."""
        data = self.content(limit)
        charset = self.parameters.get("charset", "")
        if not charset and self.type != "text/plain":
            charset = _own_charset(data)
        return to_text(data, charset)


def parse(raw: bytes, room: int = MAX_BYTES) -> Part:
    """Return the root of a message, however it was saved. Only its headers are read."""
    return _parse_part(*find_message(raw, room))


def parse_within(part: Part) -> Part:
    """Return the root of the message that is a part's body, with no transfer encoding."""
    start = first_header(part.source, part.start, part.end)
    return _parse_part(part.source, *emlx_span(part.source, start, part.end))


class Splitter:
    """Finds the parts inside parts, within the limits of one message."""

    def __init__(self) -> None:
        self._parts = MAX_PARTS  # each of these is what is left
        self._searched_bytes = MAX_SEARCHED_BYTES
        self._boundary_lines = MAX_BOUNDARY_LINES
        self._head_bytes = MAX_PART_HEAD_BYTES
        self._enclosed_bytes = MAX_ENCLOSED_BYTES

    def parts(self, part: Part, depth: int = 0) -> list[Part]:
        """Return the parts directly inside one of the CONTAINERS, which lies at `depth`."""
        if depth >= MAX_DEPTH or not self._has_room():
            return []
        if part.type.startswith("multipart/"):
            return self._between_boundaries(part)
        if part.type in SIGNED:
            content = _signed_content(self._decoded(part))
            return [self._parse(*find_message(content))] if content else []
        if part.encoding in TRANSFER_ENCODINGS:
            return [self._parse(*find_message(self._decoded(part)))]
        start = first_header(part.source, part.start, min(part.end, part.start + _NEAR))
        return [self._parse(part.source, start, part.end)]

    def _has_room(self) -> bool:
        return self._parts > 0 and self._head_bytes > 0

    def _parse(self, source: bytes, start: int, end: int, default: str = "text/plain") -> Part:
        part = _parse_part(source, start, end, default)
        self._parts -= 1
        self._head_bytes -= part.head_end - start
        return part

    def _decoded(self, part: Part) -> bytes:
        size = min(part.end - part.start, self._enclosed_bytes // 2)
        self._enclosed_bytes -= size
        return part.content(size)

    def _between_boundaries(self, part: Part) -> list[Part]:
        source, start = part.source, max(part.start - 1, 0)
        end = min(part.end, start + self._searched_bytes)
        self._searched_bytes -= end - start
        boundary = part.parameters.get("boundary", "").rstrip().encode("latin-1")
        spans = self._spans(source, boundary, start, end) if boundary else None
        # Clients differ on a boundary that is oddly declared, so the body's own is trusted.
        near = min(end, start + _NEAR)
        if spans is None and (found := re.search(_LIKELY_BOUNDARY, source[start:near])):
            spans = self._spans(source, found[1].rstrip(), start + found.start(), end)
        if spans is None:  # the body is all that there is
            return [part._replace(type="text/plain", filename="")]
        default = "message/rfc822" if part.type == "multipart/digest" else "text/plain"
        return [self._parse(source, *span, default) for span in spans if self._has_room()]

    def _spans(
        self, source: bytes, boundary: bytes, start: int, end: int
    ) -> list[tuple[int, int]] | None:
        """Return where each part starts and ends, or None if the boundary never appears."""
        delimiter = b"\n--" + boundary
        starts: list[int] = []
        ends: list[int] = []
        while self._boundary_lines > 0 and len(starts) <= self._parts:
            if (at := source.find(delimiter, start, end)) < 0:
                break
            self._boundary_lines -= 1
            start = at + len(delimiter)
            if line := _BOUNDARY_END.match(source, start, end):
                ends.append(at)
                if line[1] or not line[0].endswith(b"\n"):
                    break
                starts.append(line.end())
        if not ends:
            return None
        # The last boundary may be missing, and one line end may serve two boundaries.
        pairs = zip(starts, [*ends[1:], end], strict=False)
        return [(min(start, end), end) for start, end in pairs]


def _parse_part(source: bytes, start: int, end: int, default_type: str = "text/plain") -> Part:
    stop = head_end(source, start, end)
    headers = split_headers(source[start : min(stop, start + MAX_HEAD_BYTES)])
    kind, parameters = _content_type(headers.first("content-type"))
    disposition = headers.first("content-disposition")
    filename = split_parameters(disposition).get("filename") if ";" in disposition else ""
    filename = filename or parameters.get("name", "")
    return Part(
        headers,
        kind or default_type,
        parameters,
        _encoding(headers.first("content-transfer-encoding")),
        filename and decode_header(filename),
        source,
        start,
        stop,
        stop + source.startswith(b"\n", stop, end),
        end,
    )


@lru_cache(256)
def _content_type(value: str) -> tuple[str, Mapping[str, str]]:
    declared = _without_comments(value)
    found = _TYPE.match(declared)
    return found[0].lower() if found else "", split_parameters(declared)


@lru_cache(32)
def _encoding(value: str) -> str:
    found = re.search(r"(?a)[\w-]+", _without_comments(value)) if value else None
    return found[0].lower() if found else ""


def _without_comments(value: str) -> str:
    return re.sub(r'("[^"]*+"?)|\([^()]*+\)', r"\1", value).strip() if "(" in value else value


def _own_charset(page: bytes) -> str:
    """Return the charset that a page declares in a tag."""
    found = re.search(_OWN_CHARSET, page[:2048])
    claimed = found[1].decode() if found else ""
    # A tag that could be read as ASCII cannot be in UTF-16, or the like, whatever it claims.
    return claimed if to_text(b"<a+b>", claimed) == "<a+b>" else ""


def _signed_content(data: bytes) -> bytes:
    """Return the entity in opaque S/MIME (RFC 5652, 5), or nothing if it is detached or encrypted.

    The signature is not checked. An ASN.1 library would refuse data that a limit has cut short.
    """
    at = data.find(_DATA, 0, 1000) + len(_DATA)
    if _SIGNED_DATA not in data[:30] or at < len(_DATA):
        return b""
    pieces = []
    tags: tuple[int, ...] = (_EXPLICIT,)
    for _ in range(_MAX_PIECES):
        if at + 2 > len(data) or data[at] not in tags:
            break
        tag, length = data[at : at + 2]
        at += 2
        if length >= 0x80:  # its low bits count the bytes that hold the length
            size = length - 0x80
            length, at = int.from_bytes(data[at : at + size]), at + size
        if tag == _OCTETS:
            pieces.append(data[at : at + length])
            at += length
        tags = (_OCTETS, _OCTETS_IN_PIECES)
    return b"".join(pieces)
