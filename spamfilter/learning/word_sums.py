"""Word counts that are added up over any number of lessons, to be written once."""

from collections.abc import Iterator

import numpy as np
import zstandard

from spamfilter.models.counts import Counts
from spamfilter.models.textbook import Words, add_words
from spamfilter.system.scratch import Place, ScratchFile
from spamfilter.tokens.tokenizer import KEY_BITS, WORD_BYTES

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
