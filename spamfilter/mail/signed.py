"""The content of opaque S/MIME, which is signed but not encrypted (RFC 5652, section 5).

The signature is not checked. An ASN.1 library would refuse data that a limit has cut short.
"""

_SIGNED_DATA = bytes.fromhex("06092a864886f70d010702")  # object identifiers, with their headers
_DATA = bytes.fromhex("06092a864886f70d010701")
_EXPLICIT, _OCTETS, _OCTETS_IN_PIECES = 0xA0, 0x04, 0x24
_MAX_PIECES = 5000


def signed_content(data: bytes) -> bytes:
    """Return the MIME entity in signed data, or nothing if it is detached or encrypted."""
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
