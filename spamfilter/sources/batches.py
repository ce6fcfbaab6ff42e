"""Mail in batches: large enough to be quick, and small enough to hold."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from spamfilter.sources.finding import File, Message, Unreadable

Found = File | Message | Unreadable
Item = TypeVar("Item")

BATCH_MESSAGES = 128
BATCH_BYTES = 1 << 20  # more is no quicker, and leaves the other workers idle during the last


def batches(items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Group items, in order, by their number and their size in bytes."""
    batch: list[Item] = []
    room = BATCH_BYTES
    for item in items:
        batch.append(item)
        room -= size(item)
        if room <= 0 or len(batch) == BATCH_MESSAGES:
            yield batch
            batch, room = [], BATCH_BYTES
    if batch:
        yield batch


def size_of(found: Found) -> int:
    """Return the bytes that something found by `find_mail` stands for."""
    if isinstance(found, File):
        return found.size
    return len(found.raw) if isinstance(found, Message) else 0
