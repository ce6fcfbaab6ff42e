"""Transfer encodings are undone. What a mail client would show is decoded, however damaged."""

import binascii
import re
import string

_ALPHABET = f"{string.ascii_letters}{string.digits}+/=".encode()
_NOT_BASE64 = bytes(set(range(256)).difference(_ALPHABET))
_MAX_CHUNKS = 2000
# White space after a soft line break is padding that a gateway added (RFC 2045, 6.7).
_PADDED_BREAK = re.compile(rb"=[ \t]++\n")
_MAY_BE_PADDED = re.compile(rb"\n(?<=[= \t][ \t]\n)")  # quicker, as lines are fewer than escapes


def transfer_decode(body: bytes, encoding: str) -> bytes:
    """Undo a Content-Transfer-Encoding."""
    if encoding == "quoted-printable":
        unpadded = _PADDED_BREAK.sub(b"=\n", body) if _MAY_BE_PADDED.search(body) else body
        return binascii.a2b_qp(unpadded)
    if encoding != "base64":
        return body
    clean = body.translate(None, _NOT_BASE64)
    if len(body) <= 1.1 * len(clean) or len(body) - body.count(b"\n") <= 1.1 * len(clean):
        return _base64(clean)
    # It was never encoded, or has a plain footer, or is littered to pass for either. Read both.
    return b"%s\n%s" % (_base64(b"".join(re.findall(rb"[A-Za-z0-9+/]{20,}+=*", body))), body)


def word_decode(data: bytes, encoding: str) -> bytes:
    """Undo the B or Q encoding of a word in a header (RFC 2047)."""
    if encoding in "bB":
        return _base64(data.translate(None, _NOT_BASE64))
    return binascii.a2b_qp(data, header=True)


def percent_decode(data: bytes) -> bytes:
    """Undo the escapes of a link or a file name. They are quoted-printable's, which is quicker."""
    return binascii.a2b_qp(data.replace(b"=", b"=3D").replace(b"%", b"="))


def _base64(clean: bytes) -> bytes:
    """Decode chunks that are padded one by one, or not at all, or are cut short."""
    chunks = (chunk.replace(b"=", b"") for chunk in clean.split(b"=", _MAX_CHUNKS) if chunk)
    # One character left over from a group of four holds less than a byte.
    return b"".join(binascii.a2b_base64(c[: len(c) - (len(c) % 4 == 1)] + b"==") for c in chunks)
