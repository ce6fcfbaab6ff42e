"""The `readings` table: lessons' texts, a line each, compressed in blocks.

Mail that arrives together is much alike, so a block takes a quarter of the room of its lines alone.
A trained dictionary would do as well, but would keep scraps of mail that has been forgotten.
"""

from collections.abc import Iterable, Iterator, Sequence

import zstandard
from sqlalchemy import bindparam, delete, select

from spamfilter.store.schema import readings
from spamfilter.store.transactions import Transaction

Place = tuple[int, int]  # a block, and a line in it

LINES_PER_BLOCK = 256
_PER_QUERY = 500
_WANTED = readings.c.owner == bindparam("mine"), readings.c.id.in_(bindparam("among"))
_BLOCKS = select(readings.c.id, readings.c.data).where(*_WANTED)


def add_lines(
    transaction: Transaction, owner: str, ids: Sequence[int], lines: Sequence[bytes]
) -> list[Place]:
    """Store lines, and return their places. Blocks take their names from `ids`, which are new."""
    starts = range(0, len(lines), LINES_PER_BLOCK)
    blocks = ((owner, ids[at], _packed(lines[at : at + LINES_PER_BLOCK])) for at in starts)
    transaction.insert(readings, blocks)
    return [(ids[at - at % LINES_PER_BLOCK], at % LINES_PER_BLOCK) for at in range(len(lines))]


def read_lines(transaction: Transaction, owner: str, places: Sequence[Place]) -> list[bytes | None]:
    """Return the line at each place, or None where it is lost or damaged."""
    wanted = _by_block(places)
    found: dict[Place, bytes] = {}
    for block, lines in _blocks(transaction, owner, list(wanted)):
        found |= {(block, at): line for at, line in enumerate(lines) if at in wanted[block]}
    return [found.get(place) or None for place in places]


def remove_lines(transaction: Transaction, owner: str, places: Sequence[Place]) -> None:
    """Blank these lines, and delete each block that is left with none."""
    doomed = _by_block(places)
    for block, lines in _blocks(transaction, owner, list(doomed)):
        left = [b"" if at in doomed[block] else line for at, line in enumerate(lines)]
        if any(left):
            transaction.insert(readings, [(owner, block, _packed(left))], replace=True)
        else:
            names = {"mine": owner, "among": [block]}
            transaction.connection.execute(delete(readings).where(*_WANTED), names)


def _by_block(places: Iterable[Place]) -> dict[int, set[int]]:
    grouped: dict[int, set[int]] = {}
    for block, line in places:
        grouped.setdefault(block, set()).add(line)
    return grouped


def _packed(lines: Sequence[bytes]) -> bytes:
    return zstandard.ZstdCompressor(4, write_checksum=True).compress(b"\n".join(lines))


def _blocks(
    transaction: Transaction, owner: str, ids: list[int]
) -> Iterator[tuple[int, list[bytes]]]:
    decompress = zstandard.ZstdDecompressor().decompress
    for start in range(0, len(ids), _PER_QUERY):
        names = {"mine": owner, "among": ids[start : start + _PER_QUERY]}
        for block, data in transaction.connection.execute(_BLOCKS, names).all():
            try:
                lines = decompress(data).split(b"\n")
            except (zstandard.ZstdError, TypeError, MemoryError):
                continue
            yield block, lines
