"""Lessons become counts. Single lessons, bulk training and rebuilds all come through here."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from spamfilter.learning.aims import Aims
from spamfilter.learning.marking import lesson_marks
from spamfilter.learning.word_sums import WordSums
from spamfilter.mail.packing import unpack_reading
from spamfilter.models import settling
from spamfilter.models.adaptive import distinct_tokens
from spamfilter.models.counts import Counts, Rows, RunningCounts, total
from spamfilter.models.mixing import mixed
from spamfilter.models.settling import Numbered
from spamfilter.models.textbook import Words, count_words
from spamfilter.store.ledger import LABELS, READINGS_AT_ONCE, Entry
from spamfilter.system.parallel import ordered_map
from spamfilter.system.progress import Progress, no_progress
from spamfilter.system.scratch import Place, ScratchFile
from spamfilter.tokens.tokenizer import Integers, tokenize

Fetch = Callable[[Sequence[Entry]], list[bytes]]

CHUNK = 128  # lessons that are tokenized together
BLOCK_TOKENS = 1_500_000  # of the lessons that are swept together


class Counted(NamedTuple):
    """Some lessons, with their weights, and all that they add to a model."""

    entries: list[Entry]
    change: Counts
    words: WordSums
    revisited: Sequence[Entry] = ()  # older lessons; `change` has what their weights moved by


class _Chunk(NamedTuple):
    entries: Sequence[Entry]
    numbered: Numbered
    words: Words = Words(Counts.empty(4), np.empty(0, np.bytes_))
    marks: Counts = Counts.empty()


class Settler:
    """Weighs lessons on top of the `known` weights."""

    def __init__(self, fetch: Fetch, known: Callable[[Integers], Rows], aims: Aims) -> None:
        self._fetch, self._known, self._aims = fetch, known, aims
        self._change = RunningCounts()
        self._settled: dict[int, Entry] = {}

    def learn(
        self,
        new: Sequence[Entry],
        beside: Sequence[Entry] = (),
        after: Sequence[Entry] = (),
        sweeps: int = settling.SWEEPS,
        workers: int = 1,
        progress: Progress = no_progress,
    ) -> Counted:
        """Weigh `new` lessons in one pass, with some older ones `beside` them.

        Then sweep over those that may have weight, and over the older ones that come `after`.
        """
        words, blocks = WordSums(), _Blocks()
        first = [*beside, *(e if e.weight is None else e.counted(None, None) for e in new)]
        # Surprise means little while only one class is being learned.
        in_turn = mixed(*([entry for entry in first if entry.label == each] for each in LABELS))
        for chunk in _tokenized(in_turn, self._fetch, workers):
            stepped = self._step(chunk.entries, chunk.numbered, settling.FIRST_STEP, 1)
            if sweeps:
                is_swept = [bool(entry.weight or entry.bounded) for entry in stepped]
                blocks.add([*compress(stepped, is_swept)], chunk.numbered.only(np.array(is_swept)))
            words.add(chunk.words)
            self._change = self._change.plus(chunk.marks)
            progress("learning", len(stepped), len(first))
        self._settled |= {entry.id: self._aims.hear(self._settled[entry.id]) for entry in new}
        for chunk in _tokenized(after, self._fetch, workers):
            self._settled.update((entry.id, entry) for entry in chunk.entries)
            blocks.add(chunk.entries, chunk.numbered)
        # Lessons that fit in one block are swept without being looked up each time.
        rounds, times = (1, sweeps) if blocks.are_one else (sweeps, 1)
        for entries, numbered in (block for _ in range(rounds) for block in blocks):
            latest = [self._settled[entry.id] for entry in entries]
            self._step(latest, numbered, settling.LATER_STEP, times)
        older = [*beside, *after]
        counted, revisited = ([self._settled[e.id] for e in group] for group in (new, older))
        return Counted(counted, self._change.merged(), words, revisited)

    def _step(
        self, entries: Sequence[Entry], numbered: Numbered, step: float, times: int
    ) -> list[Entry]:
        keys = numbered.keys
        before = sum((table.get(keys) for table in self._change.tables), self._known(keys))
        rows, aims = before.copy(), list(map(self._aims.of, entries))
        weights = [entry.weight or 0 for entry in entries]
        for _ in range(times):
            weights, scores = settling.settle(numbered, rows, aims, weights, step)
        self._change = self._change.plus(numbered.counts(rows - before))
        stepped = list(map(Entry.counted, entries, weights, scores))
        self._settled.update((entry.id, entry) for entry in stepped)
        return stepped


class _Blocks:
    """The lessons that are to be swept. All but the last block wait on disk."""

    def __init__(self) -> None:
        self._shelved: list[tuple[list[Entry], Place]] = []
        self._scratch: ScratchFile | None = None
        self._entries: list[Entry] = []
        self._parts: list[Numbered] = []

    @property
    def are_one(self) -> bool:
        return not self._shelved

    def add(self, entries: Sequence[Entry], numbered: Numbered) -> None:
        self._entries += entries
        self._parts += [numbered] if entries else []
        if sum(len(part.numbers) for part in self._parts) > BLOCK_TOKENS:
            self._scratch = self._scratch or ScratchFile()
            place = self._scratch.append(pickle.dumps(Numbered.joined(self._parts)))
            self._shelved.append((self._entries, place))
            self._entries, self._parts = [], []

    def __iter__(self) -> Iterator[tuple[list[Entry], Numbered]]:
        if self._scratch:
            yield from ((each, pickle.loads(self._scratch.read(at))) for each, at in self._shelved)
        if self._entries:
            yield self._entries, Numbered.joined(self._parts)


def recount(
    entries: Sequence[Entry], fetch: Fetch, workers: int = 1, progress: Progress = no_progress
) -> Counted:
    """Return what lessons add with the weights that they have. Pending ones add nothing."""
    change, words = RunningCounts(), WordSums()
    counted = [entry for entry in entries if entry.weight is not None]
    for chunk in _tokenized(counted, fetch, workers, counts_all=True):
        weights = [entry.weight or 0 for entry in chunk.entries]
        change = change.plus(
            total([chunk.numbered.weighed(_is_spam(chunk.entries), weights), chunk.marks])
        )
        words.add(chunk.words)
        progress("counting", len(weights), len(counted))
    return Counted(counted, change.merged(), words)


def _tokenized(
    entries: Sequence[Entry], fetch: Fetch, workers: int, counts_all: bool = False
) -> Iterator[_Chunk]:
    """Give the words and marks too, of the lessons that have no weight yet or else of all."""

    def jobs() -> Iterator[tuple[Sequence[Entry], list[bytes], bool]]:
        for start in range(0, len(entries), READINGS_AT_ONCE):
            packed = fetch(group := entries[start : start + READINGS_AT_ONCE])
            for at in range(0, len(group), CHUNK):
                yield group[at : at + CHUNK], packed[at : at + CHUNK], counts_all

    return ordered_map(_tokenize, jobs(), workers)


def _tokenize(job: tuple[Sequence[Entry], list[bytes], bool]) -> _Chunk:
    entries, packed, counts_all = job
    readings = [unpack_reading(data) for data in packed]
    tokens = tokenize(readings)
    chunk = _Chunk(entries, Numbered.of(distinct_tokens(tokens)))
    if not any(is_counted := [counts_all or entry.weight is None for entry in entries]):
        return chunk
    if not all(is_counted):
        entries, readings = [*compress(entries, is_counted)], [*compress(readings, is_counted)]
        tokens = tokenize(readings)
    words = count_words(tokens, _is_spam(entries))
    return chunk._replace(words=words, marks=lesson_marks(entries, readings))


def _is_spam(entries: Sequence[Entry]) -> list[bool]:
    return [entry.label == "spam" for entry in entries]
