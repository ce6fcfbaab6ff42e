"""Lessons become counts. Single lessons, bulk training and rebuilds all come through here."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from spamfilter.learning.lesson import unpack_reading
from spamfilter.learning.word_sums import WordSums
from spamfilter.models import adaptive
from spamfilter.models.counts import Counts, Rows, RunningCounts
from spamfilter.models.textbook import Words, count_words
from spamfilter.progress import Progress, no_progress
from spamfilter.store.ledger import Entry
from spamfilter.system.parallel import ordered_map
from spamfilter.tokens.tokenizer import Integers, tokenize

Item = TypeVar("Item")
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
    experience: adaptive.Experience,
    workers: int = 1,
    progress: Progress = no_progress,
) -> Counted:
    """Learn lessons on top of the `known` weights, which came of that `experience`."""
    change, sums = RunningCounts(Counts.empty()), WordSums()
    done: dict[int, Entry] = {}

    def learn(chunk: Sequence[Entry], drill: adaptive.Drill, min_weight: int) -> adaptive.Learned:
        rows = known(drill.keys) + change.get(drill.keys)
        corrects = [entry.correction for entry in chunk]
        learned = adaptive.learn(drill, rows, _is_spam(chunk), corrects, experience, min_weight)
        change.add(learned.change)
        return learned

    for chunk, drill, words in _study(_mixed(entries), fetch, workers):
        scores, weights, _, experience = learn(chunk, drill, adaptive.MIN_WEIGHT)
        sums.add(words)
        for entry, score, weight in zip(chunk, scores, weights, strict=True):
            done[entry.id] = entry.counted(weight, score)
        progress("learning", len(chunk), len(entries))

    # Later lessons may have undone a correction, so those that now score wrong are taught again.
    corrections = [entry for entry in entries if entry.correction] if len(entries) > 1 else []
    for chunk, drill, _ in _study(_mixed(corrections), fetch, workers):
        for entry, more in zip(chunk, learn(chunk, drill, adaptive.UNIT // 2).weights, strict=True):
            entry = done[entry.id]
            done[entry.id] = entry.counted((entry.weight or 0) + more, entry.score)
    return Counted([done[entry.id] for entry in entries], change.settle(), sums)


def recount(
    entries: Sequence[Entry], fetch: Fetch, workers: int = 1, progress: Progress = no_progress
) -> Counted:
    """Return what lessons add with the weights that they have. Pending ones add nothing."""
    change, sums = RunningCounts(Counts.empty()), WordSums()
    counted = [entry for entry in entries if entry.weight is not None]
    for chunk, drill, words in _study(counted, fetch, workers):
        weights = [entry.weight or 0 for entry in chunk]
        change.add(adaptive.weigh(drill, _is_spam(chunk), weights))
        sums.add(words)
        progress("counting", len(chunk), len(counted))
    return Counted(counted, change.settle(), sums)


def mixed(spam: Sequence[Item], ham: Sequence[Item]) -> list[Item]:
    """Spread each class evenly through the other, keeping the order within it.

    Surprise means nothing while only one class is being learned: all spam and then all ham,
    taken as they came, make a model a hundred times worse.
    """
    places = [(place + 0.5) / len(group) for group in (spam, ham) for place in range(len(group))]
    both = [*spam, *ham]
    return [both[index] for index in sorted(range(len(both)), key=places.__getitem__)]


def _study(
    entries: Sequence[Entry], fetch: Fetch, workers: int
) -> Iterator[tuple[Sequence[Entry], adaptive.Drill, Words]]:
    chunks = [entries[start : start + CHUNK] for start in range(0, len(entries), CHUNK)]
    jobs = ((fetch(chunk), _is_spam(chunk)) for chunk in chunks)
    for studied, chunk in zip(ordered_map(_study_chunk, jobs, workers), chunks, strict=True):
        yield chunk, *studied


def _study_chunk(job: tuple[list[bytes], list[bool]]) -> tuple[adaptive.Drill, Words]:
    packed, is_spam = job
    tokens = tokenize([unpack_reading(data) for data in packed])
    return adaptive.drill(adaptive.features(tokens)), count_words(tokens, is_spam)


def _mixed(entries: Sequence[Entry]) -> list[Entry]:
    return mixed(*([e for e in entries if e.label == label] for label in ("spam", "ham")))


def _is_spam(entries: Sequence[Entry]) -> list[bool]:
    return [entry.label == "spam" for entry in entries]
