"""Lessons become counts. Single lessons, bulk training and rebuilds all come through here."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import zstandard

from spamfilter.learning.calibrating import recalibrate
from spamfilter.learning.limits import RECORD, Aims, capped, is_report
from spamfilter.learning.marking import lesson_marks, sender_marks
from spamfilter.mail.packing import unpack_reading
from spamfilter.models import settling
from spamfilter.models.adaptive import distinct_tokens
from spamfilter.models.counts import Counts, Rows, RunningCounts, total
from spamfilter.models.mixing import mixed
from spamfilter.models.settling import Numbered
from spamfilter.models.textbook import Words, add_words, count_words
from spamfilter.results import Selection
from spamfilter.store.cache import snapshot_of
from spamfilter.store.ledger import LABELS, READINGS_AT_ONCE, Entry, Ledger
from spamfilter.store.reader import SHARED
from spamfilter.store.revision import Revision
from spamfilter.store.senders import known_senders
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction
from spamfilter.system.parallel import ordered_map
from spamfilter.system.progress import Progress, no_progress
from spamfilter.system.scratch import Place, ScratchFile
from spamfilter.tokens.tokenizer import KEY_BITS, WORD_BYTES, Integers, tokenize

MAX_LOOSE = 300_000  # words
SHELF_BITS = 5

_RECORD = np.dtype([("key", np.int64), ("row", np.int32, 4), ("spelling", f"S{WORD_BYTES}")])


class WordSums:
    """Iterates as pieces in key order.

    Spam makes up words without end. So beyond MAX_LOOSE they are shelved by key in a nameless
    file, and each shelf is added up by itself.
    """

    def __init__(self) -> None:
        self._loose: list[Words] = []
        self._size = 0
        self._shelves: list[list[Place]] = [[] for _ in range(1 << SHELF_BITS)]
        self._file: ScratchFile | None = None

    def add(self, words: Words) -> None:
        """Add some lessons' words."""
        self._loose.append(words)
        self._size += len(words.counts)
        if self._size > MAX_LOOSE:
            self._shelve()

    def __iter__(self) -> Iterator[Words]:
        if self._file is None:
            yield from [add_words(self._loose)] if self._loose else []
            return
        self._shelve()
        for shelf in self._shelves:
            packed = map(self._file.read, shelf)
            records = np.frombuffer(b"".join(map(zstandard.decompress, packed)), _RECORD)
            yield add_words([Words(Counts(records["key"], records["row"]), records["spelling"])])

    def _shelve(self) -> None:
        if not self._loose:
            return
        counts, spellings = add_words(self._loose)
        self._loose, self._size = [], 0
        records = np.empty(len(counts), _RECORD)
        records["key"], records["row"], records["spelling"] = counts.keys, counts.rows, spellings
        cuts = counts.keys.searchsorted(np.arange(1, 1 << SHELF_BITS) << KEY_BITS - SHELF_BITS)
        self._file = self._file or ScratchFile()
        for shelf, piece in zip(self._shelves, np.split(records, cuts), strict=True):
            shelf.append(self._file.append(zstandard.compress(piece.tobytes(), 1)))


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


def apply(revision: Revision, counted: Counted, sign: int = 1) -> None:
    """Add what some lessons contribute, or with a `sign` of -1 take it away."""
    model, spam = revision.model, sum(entry.label == "spam" for entry in counted.entries)
    revision.set(
        spam=model.spam + sign * spam, ham=model.ham + sign * (len(counted.entries) - spam)
    )
    revision.add(counted.change, counted.words, sign)


def start_afresh(revision: Revision) -> None:
    """Drop all that lessons have added to a model."""
    revision.clear()
    revision.add(standing_marks(revision.transaction, revision.owner))


def standing_marks(transaction: Transaction, owner: str) -> Counts:
    """Return what a model holds besides its lessons."""
    return sender_marks(() if owner else known_senders(transaction))


def beneath(owner: str) -> list[str]:
    """Return the models that an owner's first lesson is learned on top of."""
    return [SHARED] if owner else []


# One round revisits the newest lessons, some older ones that have weight, and some of any kind.
NEWEST, WEIGHTED, ANY = 32, 64, 128
ROUND_EVERY, YOUNG_ROUND_EVERY, YOUNG = 16, 4, 256  # lessons of one class
OLDER_PER_NEW, MAX_OLDER = 16, 1000  # of each class, that are revisited when many are added
OWN = 16  # of an author's lessons, that are revisited with a new one
REPORTS, RECENT = 32, 5000  # a report is compared with so many others, among the newest lessons

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, so no place in the ledger is passed over


def count(store: Store, revision: Revision, new: Sequence[Entry]) -> None:
    """Learn lessons that are in the ledger, on top of the model as it stands."""
    if not new:
        return
    ledger, model = revision.ledger, revision.model
    owners = beneath(revision.owner) + ([] if revision.is_cleared else [revision.owner])

    def known(keys: Integers) -> Rows:
        return store.cache.weights(owners, keys).rows(keys) + revision.added(keys)

    def earlier(author: str, label: str) -> list[Entry]:
        return ledger.counted(RECORD, Selection(author, label=label))

    totals = store.cache.totals(beneath(revision.owner))
    scale = snapshot_of([model]).scale
    now = totals._replace(spam=totals.spam + model.spam, ham=totals.ham + model.ham, scale=scale)
    settler = Settler(ledger.readings, known, Aims(now, new, earlier))
    if is_round := len(new) > 1:
        most = min(MAX_OLDER, OLDER_PER_NEW * len(new))
        older = (entry for each in LABELS for entry in ledger.counted(most, Selection(label=each)))
        counted = settler.learn(new, beside=sorted(older))
    else:
        [lesson] = new
        number = 1 + (model.spam if lesson.label == "spam" else model.ham)
        is_round = number % (YOUNG_ROUND_EVERY if number < YOUNG else ROUND_EVERY) == 0
        after = _round(ledger, model.last_id) if is_round else []
        if lesson.bounded:  # it may lower the allowance that its author's other lessons share
            after += ledger.counted(OWN, Selection(lesson.author, label=lesson.label), True)
        if is_report(lesson):
            kind = Selection(label=lesson.label, correction=lesson.label == "ham" or None)
            recent = kind._replace(ids=(lesson.id - RECENT, lesson.id), bounded=True)
            lesson, *alike = capped(ledger, lesson, ledger.counted(REPORTS, recent), known, scale)
            after += alike
        after = sorted({entry.id: entry for entry in after}.values(), reverse=True)
        sweeps = settling.SWEEPS if lesson.bounded else int(is_round)
        counted = settler.learn([lesson], after=after, sweeps=sweeps)
    ledger.rewrite([*counted.entries, *counted.revisited])
    apply(revision, counted)
    if is_round or model.scale is None:
        recalibrate(revision)


def _round(ledger: Ledger, last_id: int) -> list[Entry]:
    chosen = set(ledger.counted(NEWEST - 1))
    start = int(last_id * _GOLDEN % 1 * last_id)
    for most, weighted in ((WEIGHTED, True), (ANY, False)):
        some = ledger.counted(most, Selection(ids=(0, start)), weighted)
        chosen.update(some, ledger.counted(most - len(some), weighted=weighted))
    return list(chosen)
