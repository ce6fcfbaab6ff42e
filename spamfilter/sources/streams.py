"""Bytes as a stream of blocks, none of them empty, and the limit on how far a file may expand."""

from collections.abc import Iterator
from typing import IO

from spamfilter.sources.items import FormatError

BLOCK_BYTES = 1 << 20
PIECE_BYTES = 1 << 17  # what is read at once; so much stays in the processor's cache

MAX_NESTING = 5  # layers of compression and archive; a .tar.gz is two
FREE_EXPANSION = 256 << 20
MAX_RATIO = 250  # real mail packs to about a fifth, and seldom beyond a fiftieth
ITEM_BYTES = 4096  # what a message or a member counts for, on top of its size


class ExpansionError(FormatError):
    """A file expands too far. Nothing more of it is read."""


class Allowance:
    """How much more one file may expand to, through all its layers together."""

    def __init__(self) -> None:
        self.left = FREE_EXPANSION

    def earn(self, size: int) -> None:
        """Count bytes of the file itself."""
        self.left += MAX_RATIO * size

    def spend(self, size: int) -> None:
        """Count bytes that came out of it."""
        self.left -= size
        if self.left < 0:
            raise ExpansionError(
                f"expands past the limit of {FREE_EXPANSION >> 20} MiB plus {MAX_RATIO} times"
                " its size; if you trust it, unpack it first"
            )

    def earning(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Pass on the blocks of a file whose size is not known beforehand."""
        for block in blocks:
            self.earn(len(block))
            yield block

    def spending(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Pass on expanded blocks while the allowance lasts."""
        for block in blocks:
            self.spend(len(block))
            yield block


class Reader:
    """Blocks as a file that only goes forward."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._block = b""
        self._used = 0
        self._passed = 0
        self.last_read = b""

    def at_end(self) -> bool:
        """Say whether every byte has been read."""
        if self._used == len(self._block):
            self._passed += self._used
            self._block, self._used = b"", 0
            self._block = next(self._blocks, b"")
        return not self._block

    def read(self, size: int) -> bytes:
        """Return `size` bytes, or fewer at the end."""
        if not 0 <= size <= 2 * BLOCK_BYTES:  # only a damaged header asks for so much at once
            raise ValueError(size)
        parts = []
        while size and not self.at_end():
            parts.append(self._block[self._used : self._used + size])
            self._used += len(parts[-1])
            size -= len(parts[-1])
        self.last_read = b"".join(parts)
        return self.last_read

    def tell(self) -> int:
        """Return how many bytes have been passed."""
        return self._passed + self._used

    def seek(self, position: int) -> None:
        """Skip to a position, or to the end if that comes first."""
        if position < self.tell():
            raise ValueError(position)
        while position > self.tell() and not self.at_end():
            self._used = min(len(self._block), position - self._passed)

    def seekable(self) -> bool:
        """Say yes, as `tarfile` asks before it skips."""
        return True


def blocks_of(file: IO[bytes], size: int = PIECE_BYTES) -> Iterator[bytes]:
    """Yield the rest of a file."""
    while block := file.read(size):
        yield block


def regrouped(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Join small pieces into blocks, so that the first is enough to tell a format by."""
    block = bytearray()
    try:
        for piece in pieces:
            block += piece
            if len(block) >= PIECE_BYTES:
                yield bytes(block)
                block.clear()
    except OSError:
        if block:
            yield bytes(block)
        raise
    if block:
        yield bytes(block)


def gather(blocks: Iterator[bytes], limit: int) -> bytes:
    """Join blocks, reading no further than `limit` bytes."""
    parts = []
    while limit > 0 and (block := next(blocks, b"")):
        parts.append(block[:limit])
        limit -= len(block)
    return b"".join(parts)
