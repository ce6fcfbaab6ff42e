"""Decompress a stream of blocks, in bounded memory however far the data expands."""

from collections.abc import Callable, Iterator
from typing import Any

from spamfilter.sources.items import FormatError
from spamfilter.sources.signatures import DOVECOT_LZ4
from spamfilter.sources.streams import PIECE_BYTES, Reader, regrouped

_SLICE = 1 << 14
# zstandard cannot be told how much to give back, and this much gives at most 16 MiB.
_ZSTD_SLICE = 512
_XZ_MEMORY = 1 << 28
_DOVECOT_CHUNK = 1 << 20  # the most that Dovecot itself accepts


def decompress(kind: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the content. Raises FormatError, after all that was sound, for data that is not."""
    return regrouped(_checked(kind, blocks))


def _checked(kind: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    try:
        yield from _dovecot_lz4(Reader(blocks)) if kind == "Dovecot lz4" else _frames(kind, blocks)
    except EOFError:
        raise FormatError(f"{kind} data cut short") from None
    except Exception as error:  # each library has its own, and bz2's is a bare OSError
        if isinstance(error, ImportError) or (isinstance(error, OSError) and error.strerror):
            raise
        raise FormatError(f"damaged {kind} data") from error


def _frames(kind: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Decompress frames that follow one another, as files that were joined do."""
    new_frame = _decompressor(kind)
    frame = new_frame()
    step = _ZSTD_SLICE if kind == "zstd" else _SLICE
    for data in (block[at : at + step] for block in blocks for at in range(0, len(block), step)):
        while data:
            if frame.eof:
                if not (data := data.lstrip(b"\0")):  # frames may be padded
                    break
                frame = new_frame()
            if kind == "zstd":
                yield frame.decompress(data)
            else:
                while piece := frame.decompress(data, PIECE_BYTES):
                    yield piece
                    if frame.eof:
                        break
                    data = frame.unconsumed_tail if kind == "gzip" else b""
            data = frame.unused_data if frame.eof else b""
    if not frame.eof:
        raise EOFError


def _decompressor(kind: str) -> Callable[[], Any]:
    if kind == "gzip":
        import zlib

        return lambda: zlib.decompressobj(wbits=31)
    if kind == "bzip2":
        import bz2

        return bz2.BZ2Decompressor
    if kind == "xz":
        import lzma

        return lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ, _XZ_MEMORY)
    if kind == "zstd":
        import zstandard

        return zstandard.ZstdDecompressor().decompressobj
    import lz4.frame  # type: ignore[import-untyped]

    return lambda: lz4.frame.LZ4FrameDecompressor()


def _dovecot_lz4(data: Reader) -> Iterator[bytes]:
    """After its magic word come the largest chunk's size, then each chunk after its own size."""
    import lz4.block  # type: ignore[import-untyped]

    def exactly(size: int) -> bytes:
        if len(found := data.read(size)) < size:
            raise EOFError
        return found

    def next_size() -> int:
        if not 0 < (size := int.from_bytes(exactly(4))) <= _DOVECOT_CHUNK:
            raise ValueError(size)
        return size

    exactly(len(DOVECOT_LZ4))
    largest = next_size()
    while not data.at_end():
        yield lz4.block.decompress(exactly(next_size()), largest)
