"""Rows of counts under sorted keys: the one structure in which counts are summed and found."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spamfilter.tokens.tokenizer import KEY_BITS, Integers

Rows = NDArray[np.int32]

# Columns come in twos, spam first.
SPAM, HAM = 0, 1

_FEW = 20  # keys, which are found sooner without the index
_AT_ONCE = 100_000  # keys; work on more would take several times the room of the table
_RECORD = np.dtype([("key", "<i8"), ("row", "<i4", 2)])


class Counts:
    """An immutable table from key to a row of counts. A key that is absent counts zero."""

    PACKED_BYTES = 16

    def __init__(self, keys: Integers, rows: Rows) -> None:
        self.keys = keys
        self.rows = rows
        self._directory: NDArray[np.int32] | None = None
        self._shift = 0
        self._searched = 0

    @classmethod
    def empty(cls, columns: int = 2) -> "Counts":
        """Return a table with no keys."""
        return cls(np.empty(0, np.int64), np.empty((0, columns), np.int32))

    @classmethod
    def unpack(cls, data: bytes) -> "Counts":
        """Read what `pack` wrote, or several such pieces joined in key order."""
        records = np.frombuffer(data, _RECORD)
        return cls(records["key"].copy(), records["row"].copy())

    def pack(self) -> bytes:
        """Return a two-column table as PACKED_BYTES a key, the same on every machine."""
        records = np.empty(len(self), _RECORD)
        records["key"], records["row"] = self.keys, self.rows
        return records.tobytes()

    def __len__(self) -> int:
        return len(self.keys)

    def __neg__(self) -> "Counts":
        return Counts(self.keys, -self.rows)

    def split(self, edges: Integers) -> list["Counts"]:
        """Cut the table before each of these keys."""
        cuts = self.keys.searchsorted(edges)
        return list(map(Counts, np.split(self.keys, cuts), np.split(self.rows, cuts)))

    def where(self, chosen: NDArray[np.bool_]) -> "Counts":
        """Return the rows that are chosen."""
        return Counts(self.keys.compress(chosen), self.rows.compress(chosen, axis=0))

    def get(self, keys: Integers) -> Rows:
        """Return the row for each key."""
        if not len(self.keys):
            return np.zeros((len(keys), self.rows.shape[1]), np.int32)
        places = self._places(keys)
        rows = self.rows.take(places, axis=0, mode="clip")
        found = self.keys.take(places, mode="clip") == keys
        lanes = rows.view(np.int64)  # two columns at a stroke
        lanes *= found[:, None]
        return rows

    def index(self) -> None:
        """Note where each range of hashes begins, which makes a search two or three reads."""
        if self._directory is not None:
            return
        bits = len(self.keys).bit_length() + (len(self.keys) < 1 << 20)
        self._shift = KEY_BITS - bits
        directory = np.zeros((1 << bits) + 1, np.int32)
        for start in range(0, len(self.keys), _AT_ONCE):
            ranges = self.keys[start : start + _AT_ONCE] >> self._shift
            sizes = np.bincount(ranges - ranges[0])
            directory[ranges[0] + 1 :][: len(sizes)] += sizes
        self._directory = directory.cumsum(out=directory)

    def _places(self, keys: Integers) -> Integers:
        if len(keys) < _FEW:
            return self.keys.searchsorted(keys)
        if self._directory is None:
            self._searched += len(keys)
            if self._searched < max(len(self.keys) // 4, 20_000):  # not yet worth an index
                return self.keys.searchsorted(keys)
            self.index()
        assert self._directory is not None
        places = self._directory.take(keys >> self._shift).astype(np.int64)
        places += self.keys.take(places, mode="clip") < keys
        further = (self.keys.take(places, mode="clip") < keys).nonzero()[0]
        places[further] = self.keys.searchsorted(keys.take(further))
        return places


class RunningCounts:
    """Counts that grow. Changes gather in a small table, so that each costs little."""

    def __init__(self, *tables: Counts) -> None:
        self.tables = tables  # the large one, and any recent changes

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    def plus(self, change: Counts) -> "RunningCounts":
        """Return these counts with a change added, which may be negative."""
        if not self.tables:
            return RunningCounts(change)
        large, recent = self.tables[0], total([*self.tables[1:], change])
        if len(recent) > min(len(large) // 4, 100_000):
            return RunningCounts(total([large, recent]))
        return RunningCounts(large, recent)

    def merged(self) -> Counts:
        """Return everything as one table."""
        return self.tables[0] if len(self.tables) == 1 else total([Counts.empty(), *self.tables])


def total(tables: Sequence[Counts]) -> Counts:
    """Add tables together, and drop the rows that come to zero."""
    largest = max(tables, key=len)
    if len(largest) <= _AT_ONCE:
        return sum_by_key(*_joined(tables))[0]
    edges = largest.keys[_AT_ONCE::_AT_ONCE]
    most, end = sum(map(len, tables)), 0
    keys, rows = np.empty(most, np.int64), np.empty((most, largest.rows.shape[1]), np.int32)
    for pieces in zip(*(table.split(edges) for table in tables), strict=True):
        summed = sum_by_key(*_joined(pieces))[0]
        start, end = end, end + len(summed)
        keys[start:end], rows[start:end] = summed.keys, summed.rows
    return Counts(keys[:end], rows[:end])


def _joined(tables: Sequence[Counts]) -> tuple[Integers, Rows]:
    return np.concatenate([t.keys for t in tables]), np.concatenate([t.rows for t in tables])


def sum_by_key(keys: Integers, rows: Rows) -> tuple[Counts, Integers]:
    """Sum the rows that share a key. Also return, for each key left, a place where it stood."""
    order = keys.argsort(kind="stable")  # quick on runs that are already sorted
    keys = keys.take(order)
    is_first = run_starts(keys)
    firsts, repeats = is_first.nonzero()[0], (~is_first).nonzero()[0]
    sums = rows.take(order.take(firsts), axis=0)
    # Most keys stand once, so only the repeats are added.
    owners = repeats - np.arange(1, len(repeats) + 1)
    for column, values in zip(sums.T, rows.take(order.take(repeats), axis=0).T, strict=True):
        np.add.at(column, owners, values)
    kept = occupied(sums)
    firsts = firsts.take(kept)
    return Counts(keys.take(firsts), sums.take(kept, axis=0)), order.take(firsts)


def occupied(rows: Rows) -> Integers:
    """Return the places of the rows that are not all zero."""
    lanes = rows.view(np.int64)
    return np.flatnonzero((lanes[:, 0] | lanes[:, -1]) != 0)


def run_starts(values: Integers) -> NDArray[np.bool_]:
    """Mark each value that differs from the one before it."""
    starts = np.empty(len(values), np.bool_)
    starts[:1] = True
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts
