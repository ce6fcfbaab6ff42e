"""Outlook's .msg files, as the mail that they stand for.

olefile reads the container. What is in it is a message's properties, numbered as in MS-OXMSG and
MS-OXPROPS. The same file always gives the same bytes, so that it keeps its identity.
"""

import base64
import re
import struct
import zlib
from datetime import UTC, datetime, timedelta
from email.header import Header
from email.utils import format_datetime
from hashlib import sha256
from io import BytesIO
from urllib.parse import quote

import compressed_rtf  # type: ignore[import-untyped]
import olefile  # type: ignore[import-untyped]

from spamfilter.mail.limits import MAX_BYTES
from spamfilter.sources.code_pages import ansi_codec, codec_of
from spamfilter.sources.items import NOT_MAIL, FormatError
from spamfilter.sources.rtf import rtf_content
from spamfilter.sources.streams import CappedFile, faults

_SUBJECT, _SUBMITTED, _HEADERS, _DELIVERED, _MESSAGE_ID = 0x0037, 0x0039, 0x007D, 0x0E06, 0x1035
_BODY, _RTF, _HTML = 0x1000, 0x1009, 0x1013
_SENDER_NAME, _SENDER_ADDRESS, _SENDER_SMTP = 0x0C1A, 0x0C1F, 0x5D01
_RECIPIENT_KIND, _NAME, _ADDRESS, _SMTP = 0x0C15, 0x3001, 0x3003, 0x39FE
_DATA, _SHORT_FILENAME, _FILENAME, _MIME_TYPE = 0x3701, 0x3704, 0x3707, 0x370E
_INTERNET_CODE_PAGE, _LOCALE, _CODE_PAGE = 0x3FDE, 0x3FF1, 0x3FFD
_STRING8, _STRING, _BINARY, _OBJECT = 0x001E, 0x001F, 0x0102, 0x000D
_FIXED = "__properties_version1.0"

_DAMAGED = "damaged Outlook .msg file"
# olefile reads these whole, in time that grows with the square of the directory's size.
_MAX_TABLES = 1 << 20
_MAX_ITEMS = 500  # recipients, or attachments
_MAX_RTF = 1 << 19  # bytes in one file; what is read decides its identity, so this cannot change
_MAX_DEPTH = 10
# Outlook keeps these from a body that it has since taken apart.
_STALE_HEADERS = re.compile(
    r"(?im)^(?:content-(?:type|transfer-encoding|length)[ \t]*:|microsoft mail internet headers)"
    r".*+\n(?:[ \t].*+\n)*+"
)


def as_mail(content: bytes) -> bytes:
    """Return the message in a .msg file. Raises FormatError for any other OLE file."""
    if len(content) > MAX_BYTES:
        raise FormatError(f"an Outlook .msg or Office file past the limit of {MAX_BYTES >> 20} MiB")
    with faults(_DAMAGED):
        message = _Storage(_Container(content), (), 32)
        if _FIXED not in message.names:
            raise FormatError(NOT_MAIL)
        return _message(message, 0)[:MAX_BYTES]


class _Container:
    """The streams of an OLE file, each under a path in lower case."""

    def __init__(self, content: bytes) -> None:
        if struct.unpack_from("<30xHH", content) not in ((9, 6), (12, 6)):
            raise ValueError("impossible sizes of sector")  # which olefile would believe
        reason = "an Outlook .msg or Office file with too many parts"
        file = CappedFile(BytesIO(content), _MAX_TABLES, reason)
        self._ole = olefile.OleFileIO(file)
        file.room, file.reason = 2 * len(content), _DAMAGED  # streams may overlap, or loop
        self.rtf_room = _MAX_RTF
        self.names: dict[tuple[str, ...], set[str]] = {}  # what each storage holds
        for path in self._ole.listdir(storages=True):
            *storage, name = map(str.lower, path)
            self.names.setdefault(tuple(storage), set()).add(name)

    def read(self, path: tuple[str, ...]) -> bytes:
        data: bytes = self._ole.openstream(path).read()
        if len(data) < self._ole.get_size(path):
            raise ValueError("stream cut short")
        return data


class _Storage:
    """The properties of a message, a recipient or an attachment."""

    def __init__(
        self, container: _Container, path: tuple[str, ...], header_size: int, codec: str = "cp1252"
    ) -> None:
        self.container = container
        self._path = path
        self.names = container.names.get(path, set())
        fixed = self._read(_FIXED)[header_size:]
        records = struct.iter_unpack("<2xH4xQ", fixed[: len(fixed) // 16 * 16])
        self._numbers: dict[int, int] = dict(records)
        pages = map(self.number, (_CODE_PAGE, _LOCALE, _INTERNET_CODE_PAGE))
        self.codec = ansi_codec(*pages) or codec

    def number(self, tag: int) -> int:
        return self._numbers.get(tag, 0) & 0xFFFFFFFF

    def time(self, tag: int) -> datetime | None:
        ticks = self._numbers.get(tag, 0)
        start = datetime(1601, 1, 1, tzinfo=UTC)
        return start + timedelta(microseconds=ticks // 10) if 0 < ticks < 1 << 60 else None

    def binary(self, tag: int) -> bytes:
        return self._read(_stream_name(tag, _BINARY))

    def text(self, tag: int) -> str:
        wide = self._read(_stream_name(tag, _STRING)).decode("utf-16-le", "replace")
        narrow = wide or self._read(_stream_name(tag, _STRING8)).decode(self.codec, "replace")
        return narrow.rstrip("\0")

    def storages(self, prefix: str, header_size: int = 8) -> list["_Storage"]:
        names = sorted(name for name in self.names if name.startswith(prefix))[:_MAX_ITEMS]
        return [_Storage(self.container, (*self._path, n), header_size, self.codec) for n in names]

    def _read(self, name: str) -> bytes:
        return self.container.read((*self._path, name)) if name in self.names else b""


def _stream_name(tag: int, kind: int) -> str:
    return f"__substg1.0_{tag:04x}{kind:04x}"


def _message(message: _Storage, depth: int) -> bytes:
    attachments = [_attachment(each, depth) for each in message.storages("__attach_version1.0_")]
    body = _multipart("alternative", _bodies(message))
    return _headers(message).encode() + _multipart("mixed", [body, *attachments])


def _headers(message: _Storage) -> str:
    """Return the headers that the message came with, or else what Outlook would send."""
    received = message.text(_HEADERS).replace("\r\n", "\n").strip().partition("\n\n")[0]
    if ":" in received:
        return _STALE_HEADERS.sub("", received + "\n")
    recipients = message.storages("__recip_version1.0_")
    to, cc = (
        ", ".join(
            _address(each.text(_NAME), each.text(_SMTP) or each.text(_ADDRESS))
            for each in recipients
            if each.number(_RECIPIENT_KIND) & 0xF == kind
        )
        for kind in (1, 2)
    )
    sender = message.text(_SENDER_SMTP) or message.text(_SENDER_ADDRESS)
    date = message.time(_SUBMITTED) or message.time(_DELIVERED)
    fields = {
        "From": _address(message.text(_SENDER_NAME), sender),
        "To": to,
        "Cc": cc,
        "Subject": _encoded(message.text(_SUBJECT)),
        "Date": format_datetime(date) if date else "",
        "Message-ID": message.text(_MESSAGE_ID),
        "MIME-Version": "1.0",
    }
    return "".join(f"{name}: {' '.join(text.split())}\n" for name, text in fields.items() if text)


def _address(name: str, address: str) -> str:
    name = _encoded(name) if not name.isascii() else '"{}"'.format(name.replace('"', ""))
    # Exchange's own addresses are directory paths, and say nothing that the name does not.
    return (name.replace('""', "") + (f" <{address}>" if "@" in address else "")).strip()


def _encoded(text: str) -> str:
    return text if text.isascii() else Header(" ".join(text[:1000].split()), "utf-8").encode()


def _bodies(message: _Storage) -> list[bytes]:
    plain = message.text(_BODY)
    codec = codec_of(message.number(_INTERNET_CODE_PAGE)) or "utf-8"
    html = message.binary(_HTML).decode(codec, "replace") or message.text(_HTML)
    if not html and (rich := _rich_text(message)):
        if b"\\fromhtml1" in rich[:200]:  # made from HTML, whose tags it still holds
            html = rtf_content(rich, message.codec)
        elif not plain:
            plain = rtf_content(rich, message.codec)
    texts = [(kind, text) for kind, text in (("plain", plain), ("html", html)) if text]
    head = "Content-Type: text/{}; charset=utf-8\nContent-Transfer-Encoding: 8bit\n\n"
    return [
        (head.format(kind) + text.replace("\r\n", "\n")).encode(errors="replace")
        for kind, text in texts or [("plain", "")]
    ]


def _rich_text(message: _Storage) -> bytes:
    """Return the start of the RTF, which is stored after a header of 16 bytes (MS-OXRTFCP)."""
    stored, room = message.binary(_RTF), message.container.rtf_room
    rich = stored[16 : 16 + room]
    if rich and stored[8:12] == b"LZFu":
        packed = rich[: room // 2]
        try:
            rich = _unpacked(packed)[:room]
        except struct.error:  # the cut has split a code of two bytes
            rich = _unpacked(packed[:-1])[:room]
    message.container.rtf_room -= len(rich)
    return rich


def _unpacked(packed: bytes) -> bytes:
    # The library wants a header that vouches for just what it is given.
    checksum = zlib.crc32(packed, 0xFFFFFFFF) ^ 0xFFFFFFFF
    head = struct.pack("<II4sI", len(packed) + 12, 0, b"LZFu", checksum)
    rich: bytes = compressed_rtf.decompress(head + packed)
    return rich


def _attachment(attachment: _Storage, depth: int) -> bytes:
    for inner in attachment.storages(_stream_name(_DATA, _OBJECT), 24):
        if _FIXED in inner.names and depth < _MAX_DEPTH:
            return b"Content-Type: message/rfc822\n\n" + _message(inner, depth + 1)
    kind = re.fullmatch(r"[\w.+-]+/[\w.+-]+", attachment.text(_MIME_TYPE), re.ASCII)
    data = attachment.binary(_DATA)
    if kind and kind[0].lower() == "multipart/signed":  # kept whole, with its own headers
        return data
    name = attachment.text(_FILENAME) or attachment.text(_SHORT_FILENAME)
    head = (
        f"Content-Type: {kind[0] if kind else 'application/octet-stream'}\n"
        f"Content-Disposition: attachment; filename*=utf-8''{quote(name[:255], safe='')}\n"
        "Content-Transfer-Encoding: base64\n\n"
    )
    return head.encode() + base64.encodebytes(data)


def _multipart(kind: str, parts: list[bytes]) -> bytes:
    if len(parts) == 1:
        return parts[0]
    boundary = sha256(b"".join(parts)).hexdigest()[:32].encode()  # which no part can contain
    head = b'Content-Type: multipart/%b; boundary="%b"\n' % (kind.encode(), boundary)
    return head + b"".join(b"\n--%b\n%b" % (boundary, p) for p in parts) + b"\n--%b--\n" % boundary
