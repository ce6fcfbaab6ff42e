"""Labelled mail becomes lessons, on all the cores."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from spamfilter.errors import UnreadableError
from spamfilter.mail.packing import pack_reading
from spamfilter.mail.reading import read_lesson
from spamfilter.sources.batches import Found, batches, size_of
from spamfilter.sources.finding import Message, Unreadable, open_mail
from spamfilter.system.parallel import ordered_map
from spamfilter.system.progress import Progress, no_progress


class Lesson(NamedTuple):
    """A message made ready for the ledger."""

    identity: bytes
    label: str
    reading: bytes  # packed
    forged: bool = False  # spam whose sender is not to blame


class Source(NamedTuple):
    """Who taught a lesson, and how surely."""

    teacher: str
    author: str = ""
    inferred: bool = False
    correction: bool = False
    bounded: bool = False  # one user's word in the shared model, which may sway it only so far


def prepare(raw: bytes, label: str) -> Lesson:
    """Read a message as a lesson."""
    if label not in ("spam", "ham"):
        raise ValueError(f"the label must be 'spam' or 'ham', not {label!r}")
    message, reading = read_lesson(raw)
    forged = label == "spam" and any(check[1:3] == ("dmarc", "fail") for check in reading.checks)
    return Lesson(message, label, pack_reading(reading), forged)


READ_AHEAD = 24  # batches; enough to keep the workers busy while the store is opened


def read_lessons(
    mail: Iterable[tuple[Found, str]],
    on_unreadable: Callable[[Unreadable], None],
    workers: int = 1,
    progress: Progress = no_progress,
) -> Iterator[Lesson]:
    """Return the mail as lessons, in order. The workers are already reading ahead on return."""

    def read() -> Iterator[Lesson]:
        jobs = batches(mail, lambda labelled: size_of(labelled[0]))
        for outcomes in ordered_map(_read_batch, jobs, workers, ahead=READ_AHEAD):
            progress("reading", len(outcomes), None)
            for outcome in outcomes:
                if isinstance(outcome, Unreadable):
                    on_unreadable(outcome)
                else:
                    yield outcome

    lessons = read()
    return chain(list(islice(lessons, 1)), lessons)


def _read_batch(batch: list[tuple[Found, str]]) -> list[Lesson | Unreadable]:
    return [
        _read(opened, label) if isinstance(opened, Message) else opened
        for found, label in batch
        for opened in open_mail(found)
    ]


def _read(message: Message, label: str) -> Lesson | Unreadable:
    try:
        return prepare(message.raw, label)
    except UnreadableError as error:
        return Unreadable(message.source, error.cause)
