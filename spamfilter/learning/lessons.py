"""Labelled mail becomes lessons, on all the cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from spamfilter.errors import UnreadableError
from spamfilter.mail.packing import pack_reading
from spamfilter.mail.reading import Reading, read_lesson
from spamfilter.models.adaptive import distinct_tokens
from spamfilter.models.settling import Numbered
from spamfilter.models.textbook import Words, count_words
from spamfilter.sources.finding import Unreadable, open_mail
from spamfilter.sources.items import Found, batches, size_of
from spamfilter.system.parallel import Progress, no_progress, ordered_map
from spamfilter.tokens.tokenizer import MAX_BATCH, tokenize

READ_AHEAD = 24  # batches; enough to keep the workers busy while the store is opened
# About so many tokens wait in memory. Later lessons are tokenized from the ledger.
MAX_TOKENS = 3_000_000


class Lesson(NamedTuple):
    """A message made ready for the ledger."""

    identity: bytes
    label: str
    reading: bytes  # packed


class Tokenized(NamedTuple):
    """The tokens of some lessons, and the sums of their words."""

    numbered: Numbered
    words: Words


class Batch(NamedTuple):
    """Lessons that were read together."""

    lessons: list[Lesson]
    tokenized: Tokenized | None = None


def prepare(raw: bytes, label: str) -> Lesson:
    """Read a message as a lesson."""
    return _read(raw, label)[0]


def tokenize_lessons(readings: Sequence[Reading], labels: Sequence[str]) -> Tokenized:
    """Split up to MAX_BATCH lessons into tokens, and count their words."""
    tokens = tokenize(readings)
    is_spam = [label == "spam" for label in labels]
    return Tokenized(Numbered.of(distinct_tokens(tokens)), count_words(tokens, is_spam))


def read_lessons(
    mail: Iterable[tuple[Found, str]],
    on_unreadable: Callable[[Unreadable], None],
    workers: int = 1,
    progress: Progress = no_progress,
    max_tokens: int = MAX_TOKENS,
) -> Iterator[Batch]:
    """Return the mail as lessons, in order. The first come with their tokens, about `max_tokens`.

    The workers are already reading ahead on return.
    """

    def read() -> Iterator[Batch]:
        tokens = 0
        found = batches(mail, lambda labelled: size_of(labelled[0]))
        jobs = ((some, tokens < max_tokens) for some in found)
        for batch, failures in ordered_map(_read_batch, jobs, workers, ahead=READ_AHEAD):
            tokens += len(batch.tokenized.numbered.numbers) if batch.tokenized else 0
            progress("reading", len(batch.lessons) + len(failures), None)
            for failure in failures:
                on_unreadable(failure)
            yield batch

    stream = read()
    return chain(list(islice(stream, 1)), stream)


def _read_batch(job: tuple[list[tuple[Found, str]], bool]) -> tuple[Batch, list[Unreadable]]:
    mail, wants_tokens = job
    lessons, readings, failures = [], [], []
    for found, label in mail:
        for message in open_mail(found):
            if isinstance(message, Unreadable):
                failures.append(message)
                continue
            try:
                lesson, reading = _read(message.raw, label)
            except UnreadableError as error:
                failures.append(Unreadable(message.source, error.cause))
            else:
                lessons.append(lesson)
                readings.append(reading)
    if wants_tokens and 1 < len(lessons) <= MAX_BATCH:
        labels = [lesson.label for lesson in lessons]
        return Batch(lessons, tokenize_lessons(readings, labels)), failures
    return Batch(lessons), failures


def _read(raw: bytes, label: str) -> tuple[Lesson, Reading]:
    if label not in ("spam", "ham"):
        raise ValueError(f"the label must be 'spam' or 'ham', not {label!r}")
    identity, reading = read_lesson(raw)
    return Lesson(identity, label, pack_reading(reading)), reading
