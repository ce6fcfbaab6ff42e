"""Outlook's .msg files, as the mail that they stand for.

olefile reads the container. What is in it is a message's properties, numbered as in MS-OXMSG and
MS-OXPROPS. The same file always gives the same bytes, so that it keeps its identity.
"""

import base64
import codecs
import re
import struct
from datetime import UTC, datetime, timedelta
from email.header import Header
from email.utils import format_datetime
from hashlib import sha256
from io import BytesIO
from urllib.parse import quote

import compressed_rtf  # type: ignore[import-untyped]
import olefile  # type: ignore[import-untyped]

from spamfilter.mail.limits import MAX_BYTES
from spamfilter.sources import rtf
from spamfilter.sources.items import NOT_MAIL, FormatError

_SUBJECT, _SUBMITTED, _HEADERS, _DELIVERED, _MESSAGE_ID = 0x0037, 0x0039, 0x007D, 0x0E06, 0x1035
_BODY, _RTF, _HTML = 0x1000, 0x1009, 0x1013
_SENDER_NAME, _SENDER_ADDRESS, _SENDER_SMTP = 0x0C1A, 0x0C1F, 0x5D01
_RECIPIENT_KIND, _NAME, _ADDRESS, _SMTP = 0x0C15, 0x3001, 0x3003, 0x39FE
_DATA, _SHORT_FILENAME, _FILENAME, _MIME_TYPE = 0x3701, 0x3704, 0x3707, 0x370E
_INTERNET_CODE_PAGE, _CODE_PAGE = 0x3FDE, 0x3FFD
_STRING8, _STRING, _BINARY, _OBJECT = 0x001E, 0x001F, 0x0102, 0x000D
_FIXED = "__properties_version1.0"

_MAX_STREAMS = 50_000
_MAX_ITEMS = 500  # recipients, or attachments
_MAX_RTF = 1 << 19  # bytes, packed or not; it is unpacked and read in Python
_MAX_DEPTH = 10
# The code pages that Python does not know as "cp" and the number.
_CODECS = {
    1200: "utf-16-le",
    20127: "ascii",
    20866: "koi8-r",
    21866: "koi8-u",
    50220: "iso2022_jp_ext",
    50221: "iso2022_jp_ext",
    50222: "iso2022_jp_ext",
    50225: "iso2022_kr",
    51932: "euc_jp",
    51949: "euc_kr",
    52936: "hz",
    54936: "gb18030",
    **{28590 + part: f"iso8859-{part}" for part in range(2, 16)},
}
# Outlook keeps these from a body that it has since taken apart.
_STALE_HEADERS = re.compile(
    r"(?im)^(?:content-(?:type|transfer-encoding|length)[ \t]*:|microsoft mail internet headers)"
    r".*+\n(?:[ \t].*+\n)*+"
)


def as_mail(content: bytes) -> bytes:
    """Return the message in a .msg file. Raises FormatError for any other OLE file."""
    if len(content) > MAX_BYTES:
        raise FormatError(f"an Outlook .msg or Office file past the limit of {MAX_BYTES >> 20} MiB")
    try:
        with _Container(content) as container:
            root = _Storage(container, [], container.root, 32)
            if _FIXED not in root.entries:
                raise FormatError(NOT_MAIL)
            return _message(root, 0)[:MAX_BYTES]
    except FormatError:
        raise
    except Exception as error:  # bad data brings errors of many types out of olefile
        raise FormatError("damaged Outlook .msg file") from error


class _Container(olefile.OleFileIO):  # type: ignore[misc]
    """An OLE file that cannot claim more than it holds. olefile believes it, and loops."""

    def __init__(self, content: bytes) -> None:
        super().__init__()
        shift, mini_shift, fat, mini_fat = struct.unpack_from("<30xHH10xI16xI", content)
        if (
            (shift, mini_shift) not in ((9, 6), (12, 6))
            or mini_fat << shift > len(content)
            or fat > 109 + (len(content) >> 2 * shift - 3)
        ):
            raise ValueError("impossible sizes")
        self.room = 2 * len(content)
        self._streams = 0
        self.open(BytesIO(content))
        self.spend(self.root.size)

    def spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise ValueError("streams overlap")

    def _check_duplicate_stream(self, first_sect: int, minifat: bool = False) -> None:
        self._streams += 1  # in place of a check that takes quadratic time
        if self._streams > _MAX_STREAMS:
            raise ValueError("too many streams")


class _Storage:
    """The properties of a message, a recipient or an attachment."""

    def __init__(
        self,
        container: _Container,
        path: list[str],
        entry: olefile.olefile.OleDirectoryEntry,
        header_size: int,
        codec: str = "cp1252",
    ) -> None:
        self._container = container
        self._path = path
        self.entries = {kid.name.lower(): kid for kid in entry.kids}
        fixed = self._read(_FIXED)[header_size:]
        records = struct.iter_unpack("<2xH4xQ", fixed[: len(fixed) // 16 * 16])
        self._numbers: dict[int, int] = dict(records)
        self.codec = _codec(self.number(_CODE_PAGE) or self.number(_INTERNET_CODE_PAGE), codec)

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
        names = sorted(name for name in self.entries if name.startswith(prefix))[:_MAX_ITEMS]
        return [
            _Storage(self._container, [*self._path, n], self.entries[n], header_size, self.codec)
            for n in names
        ]

    def _read(self, name: str) -> bytes:
        entry = self.entries.get(name)
        if not entry or not entry.size:
            return b""
        self._container.spend(entry.size)
        data: bytes = self._container.openstream([*self._path, name]).read()
        if len(data) < entry.size:
            raise ValueError("stream cut short")
        return data


def _stream_name(tag: int, kind: int) -> str:
    return f"__substg1.0_{tag:04x}{kind:04x}"


def _codec(code_page: int | None, default: str) -> str:
    try:
        return codecs.lookup(_CODECS.get(code_page or 0, f"cp{code_page}")).name
    except LookupError:
        return default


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
    codec = _codec(message.number(_INTERNET_CODE_PAGE), "utf-8")
    html = message.binary(_HTML).decode(codec, "replace") or message.text(_HTML)
    if not html and (rich := _rich_text(message.binary(_RTF))):
        codec = _codec(rtf.declared_code_page(rich), message.codec)
        if rtf.holds_html(rich):
            html = rtf.content(rich, codec)
        elif not plain:
            plain = rtf.content(rich, codec)
    texts = [(kind, text) for kind, text in (("plain", plain), ("html", html)) if text]
    head = "Content-Type: text/{}; charset=utf-8\nContent-Transfer-Encoding: 8bit\n\n"
    return [
        (head.format(kind) + text.replace("\r\n", "\n")).encode()
        for kind, text in texts or [("plain", "")]
    ]


def _rich_text(packed: bytes) -> bytes:
    if len(packed) < 16 or packed[8:12] != b"LZFu":
        return packed[16:_MAX_RTF]
    # The start is enough, but the library wants a header that vouches for just what it is given.
    start = packed[16 : _MAX_RTF // 2]
    head = struct.pack("<II4sI", len(start) + 12, 0, b"LZFu", compressed_rtf.crc32.crc32(start))
    unpacked: bytes = compressed_rtf.decompress(head + start)
    return unpacked[: 2 * _MAX_RTF]


def _attachment(attachment: _Storage, depth: int) -> bytes:
    for inner in attachment.storages(_stream_name(_DATA, _OBJECT), 24):
        if _FIXED in inner.entries and depth < _MAX_DEPTH:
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
