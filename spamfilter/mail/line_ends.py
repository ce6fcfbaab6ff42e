"""Every kind of line end becomes LF."""

import numpy as np

_CR, _LF, _SPACE = b"\r\n "
_BLOCK = 1 << 20  # keeps the arrays small, whatever the message's size


def with_lf(raw: bytes, limit: int) -> bytes:
    """Return the first `limit` bytes with no CR. Among LFs, a CR that ends no line is a space."""
    size = min(len(raw), limit)
    if raw.find(b"\r", 0, size) < 0:
        return raw[:size]
    if raw.find(b"\n", 0, size) < 0:
        return raw[:size].translate(bytes.maketrans(b"\r", b"\n"))
    return b"".join([_block(raw, at, min(at + _BLOCK, size)) for at in range(0, size, _BLOCK)])


def _block(raw: bytes, start: int, end: int) -> bytes:
    # A pattern would be simpler, but takes seconds over a large message of short lines.
    block = raw[start:end]
    codes = np.frombuffer(block + raw[end : end + 2].ljust(2), np.uint8)
    is_cr = codes == _CR
    is_bare = is_cr[:-2] & (codes[1:-1] != _LF)
    if np.count_nonzero(is_bare):
        is_bare &= ~(is_cr[1:-1] & (codes[2:] == _LF))  # converting twice leaves CR CR LF
        block = (codes[:-2] + is_bare * np.uint8(_SPACE - _CR)).tobytes()
    if np.count_nonzero(is_cr) > len(block) // 10:  # `replace` is the quicker only when few go
        return block.translate(None, b"\r")
    return block.replace(b"\r", b"")
