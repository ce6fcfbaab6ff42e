"""Labelled mail becomes lessons, on all the cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from spamfilter.errors import UnreadableError
from spamfilter.mail.packing import pack_reading
from spamfilter.mail.reading import read_identified
from spamfilter.sources.finding import open_mail
from spamfilter.sources.items import Found, Message, Opened, Unreadable, batches, size_of
from spamfilter.system.parallel import Progress, no_progress, ordered_map

READ_AHEAD = 24  # batches; enough to keep the workers busy while the store is opened


class Lesson(NamedTuple):
    """A message made ready for the ledger."""

    identity: bytes
    label: str
    reading: bytes  # packed


def check_label(label: str) -> None:
    """Refuse anything but the two labels."""
    if label not in ("spam", "ham"):
        raise ValueError(f"the label must be 'spam' or 'ham', not {label!r}")


def prepare(raw: bytes, label: str) -> Lesson:
    """Read a message as a lesson."""
    return _lessons([(raw, label)])[0]


def read_lessons(
    mail: Iterable[tuple[Found, str]],
    on_unreadable: Callable[[Unreadable], None],
    workers: int = 1,
    progress: Progress = no_progress,
) -> Iterator[Lesson]:
    """Return the mail as lessons, in order. The workers are already reading ahead on return."""

    def read() -> Iterator[Lesson]:
        for batch in ordered_map(_read_batch, batches(mail, _size), workers, ahead=READ_AHEAD):
            progress("reading", len(batch), None)
            for item in batch:
                if isinstance(item, Unreadable):
                    on_unreadable(item)
                else:
                    yield item

    stream = read()
    return chain(list(islice(stream, 1)), stream)


def _read_batch(mail: Sequence[tuple[Found, str]]) -> list[Lesson | Unreadable]:
    opened = ((item, label) for found, label in mail for item in open_mail(found))
    # Small files may unpack to large messages, so these are batched again.
    return [each for some in batches(opened, _size) for each in _read_opened(some)]


def _read_opened(opened: Sequence[tuple[Opened, str]]) -> list[Lesson | Unreadable]:
    failures = [item for item, _ in opened if isinstance(item, Unreadable)]
    messages = [(item.raw, label) for item, label in opened if isinstance(item, Message)]
    try:
        return [*failures, *_lessons(messages)]
    except UnreadableError as error:
        if len(opened) == 1:
            return [Unreadable(opened[0][0].source, error.cause)]
        return [each for labelled in opened for each in _read_opened([labelled])]


def _size(labelled: tuple[Found, str]) -> int:
    return size_of(labelled[0])


def _lessons(messages: Sequence[tuple[bytes, str]]) -> list[Lesson]:
    labels = [label for _, label in messages]
    for label in labels:
        check_label(label)
    identities, readings = read_identified([raw for raw, _ in messages])
    return list(map(Lesson, identities, labels, map(pack_reading, readings)))
