"""Snapshots for scoring: from the store while few weights are wanted, and then from memory.

What is held of a model is never changed, only replaced. So no thread waits for another, and a
database that hangs holds up only those who ask it.
"""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import numpy as np

from spamfilter.models.calibration import Scale
from spamfilter.models.counts import RunningCounts, total
from spamfilter.models.model import Snapshot, Table, Vocabulary
from spamfilter.models.starter import Starter
from spamfilter.store.reader import JOURNAL_STEPS, SHARED, ModelReader, State, Version
from spamfilter.tokens.fields import TOKENIZER_VERSION
from spamfilter.tokens.tokenizer import Integers

# Fetching one key's page costs about as much as loading this many keys in bulk.
KEYS_PER_FETCH = 100
# Personal models leave memory, least recently used first, beyond this many keys (16-32 bytes each).
MAX_PERSONAL_KEYS = 6_000_000
MIN_CHARGE = 100


class _Held:
    """One version of one owner's model."""

    def __init__(self, state: State, weights: RunningCounts | None, fetched: int = 0) -> None:
        self.state = state
        self.weights = weights  # the shared model's include the starter's, to save a search
        self.fetched = fetched  # keys that were asked of the store, while `weights` was None
        self.checked = math.inf  # when this was last known to be the newest
        self.vocabulary: tuple[Version, Vocabulary] | None = None  # on top of that shared model

    @property
    def charge(self) -> int:
        return MIN_CHARGE + len(self.weights or ()) if self.state.owner else 0


class Cache:
    """Each owner's model, at most `max_age` seconds old. `owners` always lists the shared first."""

    def __init__(
        self,
        peek: Callable[[], AbstractContextManager[ModelReader]],
        starter: str | None,
        max_age: float,
        on_outdated: Callable[[], None],
    ) -> None:
        self._peek = peek
        self._starter_path = starter
        self._starter: Starter | None = None
        self._max_age = max_age
        self._on_outdated = on_outdated
        self._held: OrderedDict[str, _Held] = OrderedDict()  # the least recently used first
        self._charged = 0
        self._expired = -math.inf
        self._versions: tuple[float, dict[str, Version]] = (-math.inf, {})
        self._checksum: object = None
        self._lock = threading.Lock()  # never held while the store is asked

    def expire(self) -> None:
        """Make the next snapshot ask the store."""
        self._expired = time.monotonic()

    def holds(self, owners: Sequence[str]) -> bool:
        """Whether these owners' weights can be had without asking the store."""
        return all((held := self._fresh(owner)) and held.weights is not None for owner in owners)

    def states(self, owners: Sequence[str]) -> list[State]:
        """Return these owners' states."""
        return [self._current(owner).state for owner in owners]

    def totals(self, owners: Sequence[str]) -> Snapshot:
        """Return a snapshot with no counts."""
        return snapshot_of(self.states(owners))

    def weights(self, owners: Sequence[str], *wanted: Integers) -> Snapshot:
        """Return a snapshot that has the weights of these keys, at least."""
        states: list[State] = []
        tables: list[Table] = [] if owners else [*self._under(State(SHARED))]
        is_whole = True
        for owner in owners:
            held = self._fresh(owner)
            if not held or held.weights is None:
                keys = np.concatenate(wanted)
                with self._peek() as reader:
                    held = self._read(reader, owner, wanted=len(keys))
                    if held.weights is None:
                        tables += [reader.weights(held.state, keys), *self._under(held.state)]
                        is_whole = False
            states.append(held.state)
            tables += held.weights.tables if held.weights else ()
        return snapshot_of(states, tables, is_whole)

    def words(self, owners: Sequence[str], keys: Integers) -> Snapshot:
        """Return a snapshot that has the counts of these words, and the vocabulary's summary."""
        with self._peek() as reader:
            layers = [self._read(reader, owner) for owner in owners]
            shared, top = layers[0].state, layers[-1]
            known = top.vocabulary
            if not known or known[0] != shared.version:
                vocabulary = reader.vocabulary(shared)
                for own in (reader.words(owner) for owner in owners[1:]):
                    beneath = reader.words(shared.owner, own.keys).get(own.keys)
                    vocabulary = vocabulary.after(beneath, beneath + own.rows)
                known = top.vocabulary = shared.version, vocabulary
            wanted = np.unique(keys, return_index=True)[0]
            tables = [reader.words(owner, wanted) for owner in owners]
        return snapshot_of([held.state for held in layers], tables)._replace(vocabulary=known[1])

    def load(self, owners: Sequence[str]) -> None:
        """Bring these owners' weights into memory, up to date."""
        with self._peek() as reader:
            for owner in owners:
                self._read(reader, owner, wanted=math.inf)

    def refresh(self) -> None:
        """Bring all that is in memory up to date, and note which owners have no model."""
        began = time.monotonic()
        with self._peek() as reader:
            if (checksum := reader.checksum()) == self._checksum:
                self._versions = began, self._versions[1]
                return
            versions = reader.versions()
            with self._lock:
                loaded = [held.state for held in self._held.values() if held.weights is not None]
            for state in loaded:
                if state.version != versions.get(state.owner, Version()):
                    self._read(reader, state.owner, wanted=math.inf)
        self._versions, self._checksum = (began, versions), checksum

    def _under(self, state: State) -> list[Starter]:
        """Return the starter, if it lies under this model."""
        if state.owner or not self._starter_path:
            return []
        self._starter = self._starter or Starter(self._starter_path)
        return [self._starter]

    def _is_recent(self, moment: float) -> bool:
        return moment > self._expired and time.monotonic() - moment < self._max_age

    def _fresh(self, owner: str) -> _Held | None:
        with self._lock:
            if held := self._held.get(owner):
                self._held.move_to_end(owner)
                return held if self._is_recent(held.checked) else None
        taken, versions = self._versions
        is_newcomer = owner and self._is_recent(taken) and owner not in versions
        return _Held(State(owner), RunningCounts()) if is_newcomer else None

    def _current(self, owner: str) -> _Held:
        if held := self._fresh(owner):
            return held
        with self._peek() as reader:
            return self._read(reader, owner)

    def _read(self, reader: ModelReader, owner: str, wanted: float = 0) -> _Held:
        """Return the model that `reader` sees, in memory if so many `wanted` keys make that pay."""
        held = self._held.get(owner)
        if not held or held.state.version != reader.versions(owner).get(owner, Version()):
            held = _caught_up(reader, held, reader.state(owner))
        state = held.state
        if state.tokenizer > TOKENIZER_VERSION:
            raise reader.database.too_new(f"tokenizer {state.tokenizer}")
        if state.tokenizer < TOKENIZER_VERSION:
            self._on_outdated()
        if held.weights is None and wanted:
            if held.fetched + wanted > max(state.keys // KEYS_PER_FETCH, 5000):
                tables = [reader.weights(state), *(each.counts() for each in self._under(state))]
                held = _Held(state, RunningCounts(total(tables) if tables[1:] else tables[0]))
            else:
                held.fetched += int(wanted)
        if held.weights and wanted == math.inf and not owner:
            held.weights.tables[0].index()  # now, rather than while a message waits
        held.checked = reader.began
        self._keep(held)
        return held

    def _keep(self, held: _Held) -> None:
        with self._lock:
            old = self._held.get(held.state.owner)
            if old and old.checked > held.checked:  # another thread has seen a later moment
                return
            self._held[held.state.owner] = held
            self._charged += held.charge - (old.charge if old else 0)
            while self._charged > MAX_PERSONAL_KEYS:
                others = (each for each in self._held.values() if each.charge and each is not held)
                if not (oldest := next(others, None)):
                    break
                self._charged -= self._held.pop(oldest.state.owner).charge


def _caught_up(reader: ModelReader, old: _Held | None, state: State) -> _Held:
    """Follow the journal to a new state. If it does not reach back, the weights are let go."""
    if not old:
        return _Held(state, None)
    steps, weights = state.step - old.state.step, old.weights
    if weights is None or state.epoch != old.state.epoch or not 0 <= steps <= JOURNAL_STEPS:
        weights = None
    elif steps:
        weights = weights.plus(total([*reader.changes(state, old.state.step).values()]))
    return _Held(state, weights, fetched=old.fetched)


def snapshot_of(
    states: Sequence[State], tables: Sequence[Table] = (), is_whole: bool = False
) -> Snapshot:
    """Return the shared model with any user's on top."""
    spam = ham = 0
    scale = Scale()
    for state in states:
        spam, ham = spam + state.spam, ham + state.ham
        if state.scale:
            scale = Scale(state.scale, state.middle)
        else:  # it has no fit of its own, and can only add to the one beneath
            scale = Scale(scale.slope, scale.middle + state.middle)
    if any(state.tokenizer < TOKENIZER_VERSION for state in states):
        scale = scale.outdated(spam, ham)
    authserv_id = " ".join([state.authserv_id for state in states])
    return Snapshot(spam, ham, scale, tables, authserv_id=authserv_id, is_whole=is_whole)
