"""Lessons become counts. Single lessons, bulk training and rebuilds all come through here."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from spamfilter.learning.lesson import unpack_reading
from spamfilter.learning.marking import lesson_marks
from spamfilter.learning.word_sums import WordSums
from spamfilter.mixing import mixed
from spamfilter.models import adaptive
from spamfilter.models.counts import Counts, Rows, RunningCounts
from spamfilter.models.textbook import Words, count_words
from spamfilter.progress import Progress, no_progress
from spamfilter.store.ledger import Entry
from spamfilter.system.parallel import ordered_map
from spamfilter.tokens.tokenizer import Integers, tokenize

Fetch = Callable[[Sequence[Entry]], list[bytes]]

CHUNK = 128


class Counted(NamedTuple):
    """Some lessons, with their weights, and all that they add to a model."""

    entries: list[Entry]
    change: Counts
    words: WordSums


def replay(
    entries: Sequence[Entry],
    fetch: Fetch,
    known: Callable[[Integers], Rows],
    record: adaptive.TrackRecord,
    workers: int = 1,
    progress: Progress = no_progress,
) -> Counted:
    """Learn lessons on top of the `known` weights, which came of that `record`."""
    change, sums = RunningCounts(), WordSums()
    done: dict[int, Entry] = {}

    def learn(
        chunk: Sequence[Entry], numbered: adaptive.Numbered, min_weight: int
    ) -> adaptive.Learned:
        nonlocal change
        rows = sum((table.get(numbered.keys) for table in change.tables), known(numbered.keys))
        corrects = [entry.correction for entry in chunk]
        learned = adaptive.learn(numbered, rows, _is_spam(chunk), corrects, record, min_weight)
        change = change.plus(learned.change)
        return learned

    for chunk, numbered, words, marks in _tokenized(_mixed(entries), fetch, workers):
        scores, weights, _, record = learn(chunk, numbered, adaptive.MIN_WEIGHT)
        sums.add(words)
        change = change.plus(marks)
        for entry, score, weight in zip(chunk, scores, weights, strict=True):
            done[entry.id] = entry.counted(weight, score)
        progress("learning", len(chunk), len(entries))

    # Later lessons may have undone a correction, so those that now score wrong are taught again.
    corrections = [entry for entry in entries if entry.correction] if len(entries) > 1 else []
    for chunk, numbered, *_ in _tokenized(_mixed(corrections), fetch, workers):
        for entry, more in zip(
            chunk, learn(chunk, numbered, adaptive.UNIT // 2).weights, strict=True
        ):
            entry = done[entry.id]
            done[entry.id] = entry.counted((entry.weight or 0) + more, entry.score)
    return Counted([done[entry.id] for entry in entries], change.merged(), sums)


def recount(
    entries: Sequence[Entry], fetch: Fetch, workers: int = 1, progress: Progress = no_progress
) -> Counted:
    """Return what lessons add with the weights that they have. Pending ones add nothing."""
    change, sums = RunningCounts(), WordSums()
    counted = [entry for entry in entries if entry.weight is not None]
    for chunk, numbered, words, marks in _tokenized(counted, fetch, workers):
        weights = [entry.weight or 0 for entry in chunk]
        change = change.plus(adaptive.weigh(numbered, _is_spam(chunk), weights))
        sums.add(words)
        change = change.plus(marks)
        progress("counting", len(chunk), len(counted))
    return Counted(counted, change.merged(), sums)


def _tokenized(
    entries: Sequence[Entry], fetch: Fetch, workers: int
) -> Iterator[tuple[Sequence[Entry], adaptive.Numbered, Words, Counts]]:
    chunks = [entries[start : start + CHUNK] for start in range(0, len(entries), CHUNK)]
    jobs = ((fetch(chunk), chunk) for chunk in chunks)
    for tokens, chunk in zip(ordered_map(_tokenize_chunk, jobs, workers), chunks, strict=True):
        yield chunk, *tokens


def _tokenize_chunk(
    job: tuple[list[bytes], Sequence[Entry]],
) -> tuple[adaptive.Numbered, Words, Counts]:
    packed, entries = job
    readings = [unpack_reading(data) for data in packed]
    tokens = tokenize(readings)
    numbered = adaptive.numbered(adaptive.Adaptive().features(tokens))
    return numbered, count_words(tokens, _is_spam(entries)), lesson_marks(entries, readings)


def _mixed(entries: Sequence[Entry]) -> list[Entry]:
    """Surprise means nothing while only one class is being learned."""
    return mixed(*([e for e in entries if e.label == label] for label in ("spam", "ham")))


def _is_spam(entries: Sequence[Entry]) -> list[bool]:
    return [entry.label == "spam" for entry in entries]
