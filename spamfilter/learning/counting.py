"""Lessons become counts. Single lessons, bulk training and rebuilds all come through here.

A lesson whose text is lost is passed over, so that damage never stops the rest.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from spamfilter.learning import limits
from spamfilter.mail.packing import intact
from spamfilter.mail.reading import Reading
from spamfilter.models import settling, tuning
from spamfilter.models.adaptive import distinct_tokens
from spamfilter.models.counts import Counts, Rows, RunningCounts, sum_by_key, total
from spamfilter.models.model import Snapshot
from spamfilter.models.settling import Numbered, mixed
from spamfilter.models.textbook import Words, count_words
from spamfilter.senders import marks
from spamfilter.senders.marks import SITE, digest, key, scope_of
from spamfilter.store.ledger import LABELS, READINGS_AT_ONCE, Entry
from spamfilter.store.revision import Revision
from spamfilter.store.senders import FOR_SITE, Known, known_senders
from spamfilter.store.transactions import Transaction
from spamfilter.store.words import WordSums
from spamfilter.system.parallel import Progress, no_progress, ordered_map
from spamfilter.system.scratch import Place, ScratchFile
from spamfilter.tokens.tokenizer import MAX_BATCH, Integers, tokenize

Fetch = Callable[[Sequence[Entry]], list[bytes | None]]  # packed readings, or None where lost

MAX_SWEPT_TOKENS = 1_500_000  # in memory

_SENDER_MARKS = {
    "block": marks.BLOCKED,
    "allow": marks.ALLOWED,
    "own": marks.OWN,
    "correspondent": marks.WRITTEN_TO,
    "sent": marks.SENT,
}


class Counted(NamedTuple):
    """Some lessons, with their weights, and all that they add to a model."""

    entries: list[Entry]
    change: Counts
    words: WordSums
    revisited: Sequence[Entry] = ()  # older lessons; `change` has what their weights moved by


class _Chunk(NamedTuple):
    """Some lessons that were tokenized together."""

    entries: list[Entry]
    numbered: Numbered
    words: Words
    marks: Counts


class Settler:
    """Weighs lessons on top of a `model`, whose weights `known` looks up."""

    def __init__(self, model: Snapshot, known: Callable[[Integers], Rows], fetch: Fetch) -> None:
        self._model, self._known, self._fetch = model, known, fetch
        self._change = RunningCounts()
        self._settled: dict[int, Entry] = {}

    def learn(
        self,
        new: Sequence[Entry],
        older: Sequence[Entry] = (),
        sweeps: int = tuning.SWEEPS,
        workers: int = 1,
        progress: Progress = no_progress,
    ) -> Counted:
        """Weigh `new` lessons in one pass. Then sweep those that have weight, and `older` ones."""
        classes = [[entry for entry in new if entry.label == label] for label in LABELS]
        spam, ham = map(len, classes)
        self._model = self._model._replace(spam=self._model.spam + spam, ham=self._model.ham + ham)
        swept, words, marked = _Swept(), WordSums(), RunningCounts()
        # Surprise means little while only one class is being learned.
        for chunk in _chunks(mixed(*classes), self._fetch, workers):
            entries, numbered = chunk.entries, chunk.numbered
            words.add(chunk.words)
            marked = marked.plus(chunk.marks)
            stepped = self._step(entries, numbered, [0] * len(entries), tuning.FIRST_STEP, 1)
            self._settled |= {e.id: e for e in limits.freed_if_backed(stepped, self._model.scale)}
            if sweeps:
                is_swept = [bool(entry.weight or entry.bounded) for entry in stepped]
                swept.add([*compress(stepped, is_swept)], numbered.only(np.array(is_swept)))
            progress("learning", len(stepped), len(new))
        for entries, numbered in _numbered(older, self._fetch):
            self._settled |= {entry.id: entry for entry in entries}
            swept.add(entries, numbered)
        self._sweep(swept, sweeps)
        change = self._change.plus(marked.merged()).merged()
        return Counted(self._outcome(new), change, words, self._outcome(older))

    def _sweep(self, swept: "_Swept", sweeps: int) -> None:
        # Lessons that fit in memory are swept without being looked up each time.
        rounds, times = (1, sweeps) if swept.is_in_memory else (sweeps, 1)
        for _ in range(rounds):
            for entries, numbered in swept:
                latest = self._outcome(entries)
                weights = [entry.weight or 0 for entry in latest]
                stepped = self._step(latest, numbered, weights, tuning.LATER_STEP, times)
                self._settled |= {entry.id: entry for entry in stepped}

    def _step(
        self, entries: list[Entry], numbered: Numbered, weights: list[int], step: float, times: int
    ) -> list[Entry]:
        keys = numbered.keys
        before = sum((table.get(keys) for table in self._change.tables), self._known(keys))
        rows, aims = before.copy(), list(map(self._aim, entries))
        for _ in range(times):
            weights, scores = settling.settle(numbered, rows, aims, weights, step)
        self._change = self._change.plus(numbered.counts(rows - before))
        return list(map(Entry.counted, entries, weights, scores))

    def _aim(self, entry: Entry) -> settling.Aim:
        is_spam, model = entry.label == "spam", self._model
        aim = settling.aim(is_spam, entry.inferred, entry.correction, model.spam, model.ham)
        return aim._replace(most=limits.most(entry)) if entry.bounded else aim

    def _outcome(self, entries: Sequence[Entry]) -> list[Entry]:
        return [self._settled[entry.id] for entry in entries if entry.id in self._settled]


class _Swept:
    """The lessons that are to be swept, in blocks. All but the last wait on disk."""

    def __init__(self) -> None:
        self._on_disk: list[tuple[list[Entry], Place]] = []
        self._scratch = ScratchFile()
        self._entries: list[Entry] = []
        self._parts: list[Numbered] = []

    @property
    def is_in_memory(self) -> bool:
        return not self._on_disk

    def add(self, entries: Sequence[Entry], numbered: Numbered) -> None:
        self._entries += entries
        self._parts += [numbered] if entries else []
        if sum(len(part.numbers) for part in self._parts) > MAX_SWEPT_TOKENS:
            place = self._scratch.append(pickle.dumps(Numbered.joined(self._parts)))
            self._on_disk.append((self._entries, place))
            self._entries, self._parts = [], []

    def __iter__(self) -> Iterator[tuple[list[Entry], Numbered]]:
        for entries, place in self._on_disk:
            yield entries, pickle.loads(self._scratch.read(place))
        if self._entries:
            yield self._entries, Numbered.joined(self._parts)


def recount(
    entries: Sequence[Entry], fetch: Fetch, workers: int = 1, progress: Progress = no_progress
) -> Counted:
    """Return what lessons add with the weights that they have. Pending ones add nothing."""
    counted = [entry for entry in entries if entry.weight is not None]
    readable, change, words = [], RunningCounts(), WordSums()
    for chunk in _chunks(counted, fetch, workers):
        is_spam = [entry.label == "spam" for entry in chunk.entries]
        weights = [entry.weight or 0 for entry in chunk.entries]
        weighed = chunk.numbered.weighed(is_spam, weights)
        change = change.plus(total([weighed, chunk.marks]))
        words.add(chunk.words)
        readable += chunk.entries
        progress("counting", len(weights), None)
    return Counted(readable, change.merged(), words)


def apply(revision: Revision, counted: Counted, sign: int = 1) -> None:
    """Add what some lessons contribute, or with a `sign` of -1 take it away."""
    spam = sum(entry.label == "spam" for entry in counted.entries)
    ham = len(counted.entries) - spam
    revision.set(spam=revision.model.spam + sign * spam, ham=revision.model.ham + sign * ham)
    revision.add(counted.change, counted.words, sign)


def start_afresh(revision: Revision) -> None:
    """Drop all that lessons have added to a model."""
    revision.clear()
    revision.add(standing_marks(revision.transaction, revision.owner))


def standing_marks(transaction: Transaction, owner: str) -> Counts:
    """Return what a model holds besides its lessons."""
    return sender_marks(() if owner else known_senders(transaction))


def lesson_marks(entries: Sequence[Entry], readings: Sequence[Reading]) -> Counts:
    """Return the marks of some lessons. Those of a bounded lesson hold for its author alone."""
    cells = []
    for entry, reading in zip(entries, readings, strict=True):
        whose = entry.owner or (entry.author if entry.bounded else "")
        scope = scope_of(whose, in_own_model=bool(entry.owner))
        found = [*marks.marks_of_lesson(reading, entry.label, entry.correction)]
        if not entry.inferred:
            found.append((marks.MAYBE[entry.label], marks.hint_of(reading)))
            found.append((marks.TAUGHT[entry.label], entry.identity.hex()))
        cells += [(key(mark, scope, digest(clue)), mark.column) for mark, clue in found]
    return _summed(cells)


def sender_marks(senders: Iterable[Known]) -> Counts:
    """Return the marks of known senders. They all lie in the shared model."""
    cells = []
    for each in senders:
        if mark := _SENDER_MARKS.get(each.kind.removeprefix(FOR_SITE)):
            scopes = [scope_of(each.owner), *([SITE] if each.kind.startswith(FOR_SITE) else [])]
            cells += [(key(mark, scope, each.digest), mark.column) for scope in scopes]
    return _summed(cells)


def _summed(cells: list[tuple[int, int]]) -> Counts:
    keys, columns = np.array(cells, np.int64).reshape(-1, 2).T
    return sum_by_key(keys, np.eye(2, dtype=np.int32)[columns])[0]


def _chunks(entries: Sequence[Entry], fetch: Fetch, workers: int) -> Iterator[_Chunk]:
    return filter(None, ordered_map(_tokenize, _jobs(entries, fetch), workers))


def _jobs(entries: Sequence[Entry], fetch: Fetch) -> Iterator[list[tuple[Entry, bytes | None]]]:
    """Yield lessons with their packed readings, a batch at a time."""
    for start in range(0, len(entries), READINGS_AT_ONCE):
        some = entries[start : start + READINGS_AT_ONCE]
        pairs = list(zip(some, fetch(some), strict=True))
        yield from (pairs[at : at + MAX_BATCH] for at in range(0, len(pairs), MAX_BATCH))


def _tokenize(job: list[tuple[Entry, bytes | None]]) -> _Chunk | None:
    entries, readings = _readable(job)
    if not entries:
        return None
    tokens = tokenize(readings)
    words = count_words(tokens, [entry.label == "spam" for entry in entries])
    numbered = Numbered.of(distinct_tokens(tokens))
    return _Chunk(entries, numbered, words, lesson_marks(entries, readings))


def _numbered(entries: Sequence[Entry], fetch: Fetch) -> Iterator[tuple[list[Entry], Numbered]]:
    """Tokenize lessons whose words and marks are counted already."""
    for readable, readings in map(_readable, _jobs(entries, fetch)):
        if readable:
            yield readable, Numbered.of(distinct_tokens(tokenize(readings)))


def _readable(job: list[tuple[Entry, bytes | None]]) -> tuple[list[Entry], list[Reading]]:
    readings = [intact(data) for _, data in job]
    return [*compress((entry for entry, _ in job), readings)], [*filter(None, readings)]
