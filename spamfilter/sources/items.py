"""What a search for mail gives, alone and in batches, and the rules that it goes by."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

NOT_MAIL = "not mail"

# A batch is large enough to be quick, and small enough to hold.
BATCH_MESSAGES = 128
BATCH_BYTES = 1 << 20  # more is no quicker, and leaves the other workers idle during the last

Item = TypeVar("Item")


class Message(NamedTuple):
    """One message. `source` is its path, `path:N` for the Nth of several, `path:member` or `-`."""

    source: str
    raw: bytes


class Unreadable(NamedTuple):
    """A place that gave no message, and why."""

    source: str
    reason: str


Opened = Message | Unreadable
# Given the name of a file or folder below the path, why it must not be read.
Objection = Callable[[str], str | None]


class Rules(NamedTuple):
    """What a search leaves out or changes. Files take these to workers, so they must pickle."""

    objection: Objection | None = None
    # Given all that one file holds, what to give instead.
    sift: Callable[[Iterable[Opened]], Iterator[Opened]] = iter


NO_RULES = Rules()


class File(NamedTuple):
    """A small file that has not been opened yet."""

    path: str
    size: int
    rules: Rules = NO_RULES
    is_named: bool = True  # rather than found in a folder


Found = File | Opened


class FormatError(OSError):
    """A file is damaged, or in a format that cannot be read."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.strerror = reason


def reason_for(error: OSError) -> str:
    """Return what went wrong, to follow a path and a colon."""
    if isinstance(error, FormatError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return "no such file"
    return (error.strerror or str(error)).lower()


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
