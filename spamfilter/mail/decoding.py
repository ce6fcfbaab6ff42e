"""A part's body becomes text. What a mail client would show is decoded, however it is damaged."""

import binascii
import re
import string

from fast_mail_parser import parse_email

_ALPHABET = f"{string.ascii_letters}{string.digits}+/=".encode()
_NOT_BASE64 = bytes(set(range(256)).difference(_ALPHABET))
_MAX_CHUNKS = 2000
# White space after a soft line break is padding that a gateway added (RFC 2045, 6.7).
_PADDED_BREAK = re.compile(rb"=[ \t]++\n")


def transfer_decode(body: bytes, encoding: str) -> bytes:
    """Undo a Content-Transfer-Encoding."""
    if encoding == "quoted-printable":
        return binascii.a2b_qp(_PADDED_BREAK.sub(b"=\n", body))
    if encoding != "base64":
        return body
    clean = body.translate(None, _NOT_BASE64)
    if len(body) - body.count(b"\n") <= 1.1 * len(clean):
        return _base64(clean)
    # It was never encoded, or has a plain footer, or is littered to pass for either. Read both.
    return b"%s\n%s" % (_base64(b"".join(re.findall(rb"[A-Za-z0-9+/]{20,}+=*", body))), body)


def charset_decode(data: bytes, charset: str) -> str:
    """Decode text as clients do, which take labels such as gb2312 for their larger successors."""
    head = f'Content-Type: text/plain; charset="{charset}"\n\n'
    return "".join(parse_email(head.encode() + data).text_plain)


def _base64(clean: bytes) -> bytes:
    """Decode chunks that are padded one by one, or not at all, or are cut short."""
    chunks = (chunk.replace(b"=", b"") for chunk in clean.split(b"=", _MAX_CHUNKS) if chunk)
    # One character left over from a group of four holds less than a byte.
    return b"".join(binascii.a2b_base64(c[: len(c) - (len(c) % 4 == 1)] + b"==") for c in chunks)
