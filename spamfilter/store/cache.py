"""Weights for scoring: from the store while few are wanted, and from memory once that pays."""

import math
import time

from spamfilter.models.counts import Rows, RunningCounts, total
from spamfilter.store.pages import JOURNAL_STEPS
from spamfilter.store.reader import Reader, State
from spamfilter.tokens.tokenizer import Integers

# Fetching one key's page costs about as much as loading this many keys in bulk.
KEYS_PER_FETCH = 100
# Personal models leave memory, least recently used first, beyond this many keys (16-32 bytes each).
MAX_PERSONAL_KEYS = 6_000_000
MIN_CHARGE = 100


class _Entry:
    """One owner's model as this process last saw it."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.checked = time.monotonic()
        self.weights: RunningCounts | None = None
        self.fetched = 0
        self.charge = 0


class Cache:
    """Each owner's state and weights, at most `max_age` seconds old."""

    def __init__(self, reader: Reader, max_age: float) -> None:
        self._reader = reader
        self._max_age = max_age
        self._entries: dict[str, _Entry] = {}
        self._charged = 0

    def state(self, owner: str) -> State:
        """Return an owner's state, and bring the weights in memory up to it."""
        entry = self._entries.pop(owner, None)
        if entry is None:
            entry = self._entries[owner] = _Entry(self._reader.state(owner))
            self._charge(entry)
            return entry.state
        self._entries[owner] = entry  # now the most recently used
        if time.monotonic() - entry.checked >= self._max_age:
            if self._reader.state(owner) != entry.state:
                self._catch_up(entry)
            entry.checked = time.monotonic()
        return entry.state

    def expire(self, owner: str) -> None:
        """Make the next call to `state` ask the store."""
        if owner in self._entries:
            self._entries[owner].checked = -math.inf

    def weights(self, owner: str, keys: Integers) -> Rows:
        """Return the weights of these keys, as of the last call to `state` or later."""
        entry = self._entry(owner)
        if entry.weights is not None:
            return entry.weights.get(keys)
        entry.fetched += len(keys)
        if entry.fetched > max(entry.state.keys // KEYS_PER_FETCH, 5000):
            return self.load(owner).get(keys)
        with self._reader.snapshot():
            return self._reader.weights(self._reader.state(owner), keys).get(keys)

    def load(self, owner: str) -> RunningCounts:
        """Bring all of an owner's weights into memory."""
        entry = self._entry(owner)
        if entry.weights is None:
            with self._reader.snapshot():
                state = self._reader.state(owner)
                entry.state, entry.weights = state, RunningCounts(self._reader.weights(state))
            self._charge(entry)
        return entry.weights

    def _entry(self, owner: str) -> _Entry:
        if owner not in self._entries:
            self.state(owner)
        return self._entries[owner]

    def _catch_up(self, entry: _Entry) -> None:
        seen = entry.state
        with self._reader.snapshot():
            state = self._reader.state(seen.owner)
            follows = 0 <= state.step - seen.step <= JOURNAL_STEPS
            if entry.weights is None or not follows or state.epoch != seen.epoch:
                entry.weights = None
            elif state.step > seen.step:
                entry.weights.add(total([*self._reader.changes(seen.owner, seen.step).values()]))
            entry.state = state
        self._charge(entry)

    def _charge(self, entry: _Entry) -> None:
        if not entry.state.owner:
            return
        charge = MIN_CHARGE + (len(entry.weights) if entry.weights else 0)
        self._charged += charge - entry.charge
        entry.charge = charge
        while self._charged > MAX_PERSONAL_KEYS:
            others = (old for old in self._entries.values() if old.charge and old is not entry)
            if (oldest := next(others, None)) is None:
                break
            self._charged -= self._entries.pop(oldest.state.owner).charge
