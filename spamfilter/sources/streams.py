"""A file as a stream of blocks: its decompression, and the limit on how far it may expand.

Each format's library is imported when a file turns out to need it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from io import BytesIO
from typing import IO, Any, cast

from spamfilter.sources.items import FormatError
from spamfilter.sources.signatures import DOVECOT_LZ4

Blocks = Iterator[bytes]  # none of them empty

BLOCK_BYTES = 1 << 17  # so much stays in the processor's cache
FREE_BYTES = 16 << 20  # even at its slowest to read, this takes well under a second
MAX_RATIO = 250  # real mail packs to about a fifth, and seldom beyond a fiftieth
ITEM_BYTES = 2048  # what a member, a folder or a "From " line counts for, on top of its size

_MAX_READ = 1 << 20  # only a damaged header asks for more at once
_LIBRARIES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma", "lz4": "lz4.frame"}


class FatalError(FormatError):
    """A fault of the whole file rather than of one member. Nothing more of it is read."""


class Allowance:
    """How much more may come out of one file."""

    def __init__(self) -> None:
        self._left = FREE_BYTES

    def earn(self, size: int) -> None:
        """Count bytes of the file itself."""
        self._left += MAX_RATIO * size

    def spend(self, size: int = ITEM_BYTES) -> None:
        """Count bytes that came out of it, or else one item."""
        self._left -= size
        if self._left < 0:
            raise FatalError(
                f"expands past the limit of {FREE_BYTES >> 20} MiB plus {MAX_RATIO} times"
                " its size; if you trust it, unpack it first"
            )


class CappedFile:
    """A file of which a library may read only so much. Past that, reading raises `reason`."""

    def __init__(self, file: IO[bytes], room: int, reason: str) -> None:
        self._file = file
        self.room = room
        self.reason = reason

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        """Read as a file does."""
        data = self._file.read(size if 0 <= size <= self.room else self.room + 1)
        if len(data) > self.room:
            raise FormatError(self.reason)
        self.room -= len(data)
        return data


class BlockFile:
    """Blocks as a file that only goes forward."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self._block = BytesIO()
        self._position = 0
        self.on_read: Callable[[bytes], object] = len

    def read(self, size: int) -> bytes:
        data = self._take(size)
        self.on_read(data)
        return data

    def seek(self, position: int) -> None:
        while self._take(min(position - self._position, BLOCK_BYTES)):
            pass

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def is_only_padding(self) -> bool:
        """Read the rest, and say whether it is all zeros."""
        return not any(block.strip(b"\0") for block in iter(lambda: self._take(BLOCK_BYTES), b""))

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= _MAX_READ:
            raise ValueError(size)
        data = self._block.read(size)
        while len(data) < size and (block := next(self._blocks, b"")):
            self._block = BytesIO(block)
            data += self._block.read(size - len(data))
        self._position += len(data)
        return data


def blocks_of(read: Callable[[int], bytes]) -> Blocks:
    """Yield the rest of a file."""
    while block := read(BLOCK_BYTES):
        yield block


def counted(blocks: Blocks, count: Callable[[int], None], times: int = 1) -> Blocks:
    """Pass blocks on, once each has been counted."""
    for block in blocks:
        count(len(block) * times)
        yield block


def decompress(kind: str, blocks: Blocks) -> Blocks:
    """Yield the content. Raises FormatError, after all that was sound, for data that is not."""
    file = BlockFile(blocks)
    block = bytearray()  # pieces are joined, so that the first block is enough to tell a format by
    try:
        with faults(f"damaged {kind} data", f"{kind} data cut short"):
            for piece in _pieces(kind, cast(IO[bytes], file)):
                block += piece
                if len(block) >= BLOCK_BYTES:
                    yield bytes(block)
                    block.clear()
            if not file.is_only_padding():  # bz2 and lzma stop in silence at a damaged stream
                raise ValueError
    except FormatError:
        yield from filter(None, [bytes(block)])
        raise
    yield from filter(None, [bytes(block)])


def _pieces(kind: str, file: IO[bytes]) -> Iterator[bytes]:
    if kind in _LIBRARIES:
        return blocks_of(import_module(_LIBRARIES[kind]).open(file).read1)
    return _zstd(file) if kind == "zstd" else _dovecot_lz4(file)


def _zstd(file: IO[bytes]) -> Iterator[bytes]:
    """zstandard's own reader takes data that is cut short for whole, so go frame by frame."""
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    while data := frame.unused_data or file.read(256):  # which gives at most 8 MiB
        if frame.eof:
            frame = decompressor.decompressobj()
        yield frame.decompress(data)
    if not frame.eof:
        raise EOFError


def _dovecot_lz4(file: IO[bytes]) -> Iterator[bytes]:
    """After its magic word come the largest chunk's size, then each chunk after its own size."""
    import lz4.block  # type: ignore[import-untyped]

    file.read(len(DOVECOT_LZ4))
    largest = min(int.from_bytes(file.read(4)), _MAX_READ)
    while size := file.read(4):
        chunk = file.read(int.from_bytes(size))
        if len(size) < 4 or len(chunk) < int.from_bytes(size):
            raise EOFError
        yield lz4.block.decompress(chunk, largest)


@contextmanager
def faults(damaged: str, cut_short: str = "") -> Iterator[None]:
    """Bad data brings errors of a dozen types out of these libraries. Make them one."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ImportError) or getattr(error, "strerror", None):
            raise  # ours, or the system's
        is_cut_short = cut_short and isinstance(error, EOFError)
        raise FormatError(cut_short if is_cut_short else damaged) from error
