"""Labelled mail becomes lessons, on all the cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from spamfilter.mail.packing import pack_reading
from spamfilter.mail.reading import read_identified
from spamfilter.sources.finding import read_batch
from spamfilter.sources.items import Found, Unreadable, batches, size_of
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
    check_label(label)
    [(identity, reading)] = _read([raw])
    return Lesson(identity, label, reading)


def read_lessons(
    mail: Iterable[tuple[Found, str]],
    on_unreadable: Callable[[Unreadable], None],
    workers: int = 1,
    progress: Progress = no_progress,
) -> Iterator[Lesson]:
    """Return the mail as lessons, in order. The workers are already reading ahead on return."""

    def read() -> Iterator[Lesson]:
        jobs = batches(mail, lambda labelled: size_of(labelled[0]))
        for batch in ordered_map(_read_batch, jobs, workers, ahead=READ_AHEAD):
            progress("reading", len(batch), None)
            for item in batch:
                if isinstance(item, Unreadable):
                    on_unreadable(item)
                else:
                    yield item

    stream = read()
    return chain(list(islice(stream, 1)), stream)


def _read_batch(mail: Sequence[tuple[Found, str]]) -> list[Lesson | Unreadable]:
    for _, label in mail:
        check_label(label)
    lessons: list[Lesson | Unreadable] = []
    for outcome in read_batch(_read, [found for found, _ in mail]):
        if isinstance(outcome, Unreadable):
            lessons.append(outcome)
        else:
            place, _, (identity, reading) = outcome
            lessons.append(Lesson(identity, mail[place][1], reading))
    return lessons


def _read(raws: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Return each message's identity and its packed reading."""
    identities, readings = read_identified(raws)
    return zip(identities, map(pack_reading, readings), strict=True)
