"""Labelled mail becomes lessons, on all the cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from spamfilter.errors import UnreadableError
from spamfilter.mail.packing import pack_reading
from spamfilter.mail.reading import read_identified
from spamfilter.sources.finding import open_mail
from spamfilter.sources.items import Found, Message, Unreadable, batches, size_of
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
    return _lessons([raw], [label])[0]


def read_lessons(
    mail: Iterable[tuple[Found, str]],
    on_unreadable: Callable[[Unreadable], None],
    workers: int = 1,
    progress: Progress = no_progress,
) -> Iterator[Lesson]:
    """Return the mail as lessons, in order. The workers are already reading ahead on return."""

    def read() -> Iterator[Lesson]:
        jobs = batches(mail, lambda labelled: size_of(labelled[0]))
        for lessons, failures in ordered_map(_read_batch, jobs, workers, ahead=READ_AHEAD):
            progress("reading", len(lessons) + len(failures), None)
            for failure in failures:
                on_unreadable(failure)
            yield from lessons

    stream = read()
    return chain(list(islice(stream, 1)), stream)


def _read_batch(mail: Sequence[tuple[Found, str]]) -> tuple[list[Lesson], list[Unreadable]]:
    opened = [(item, label) for found, label in mail for item in open_mail(found)]
    failures = [item for item, _ in opened if isinstance(item, Unreadable)]
    messages = [(item, label) for item, label in opened if isinstance(item, Message)]
    try:
        return _lessons([m.raw for m, _ in messages], [label for _, label in messages]), failures
    except UnreadableError:
        lessons = []
    for message, label in messages:  # one at a time, to find which it was
        try:
            lessons.append(prepare(message.raw, label))
        except UnreadableError as error:
            failures.append(Unreadable(message.source, error.cause))
    return lessons, failures


def _lessons(raws: Sequence[bytes], labels: Sequence[str]) -> list[Lesson]:
    for label in labels:
        check_label(label)
    identities, readings = read_identified(raws)
    return list(map(Lesson, identities, labels, map(pack_reading, readings)))
