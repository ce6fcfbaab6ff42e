"""The store's weights in a worker's memory, kept fresh from another thread.

The store's own cache asks the database for news in the middle of scoring, so a database that
hangs would hold up mail. Here that cache runs in the background, and scoring reads frozen copies
of it. While the database is down, mail is judged by the last copies.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from copy import copy
from dataclasses import dataclass
from typing import TypeVar

from spamfilter.errors import StoreError, StoreMissingError
from spamfilter.filter import SpamFilter
from spamfilter.mail.verdict_headers import error_code
from spamfilter.models.counts import Counts, Rows, RunningCounts
from spamfilter.settings import Settings
from spamfilter.store.cache import MAX_PERSONAL_KEYS, MIN_CHARGE, Cache
from spamfilter.store.reader import SHARED, State
from spamfilter.system.log import cause, log
from spamfilter.tokens.fields import TOKENIZER_VERSION
from spamfilter.tokens.tokenizer import Integers

REFRESH = 0.25
# After SLOW seconds without an answer the store counts as down. After STUCK more, the
# connection is given up for a new one.
SLOW, STUCK = 2.0, 5.0

T = TypeVar("T")
_NO_WEIGHTS = RunningCounts(Counts.empty())


@dataclass(slots=True)
class _Copy:
    state: State
    weights: RunningCounts
    used: float

    @property
    def charge(self) -> int:
        return MIN_CHARGE + len(self.weights)


class _Source:
    """A filter on the store itself, and the one thread that may use it."""

    def __init__(self, settings: Settings) -> None:
        self.filter = SpamFilter(settings=settings)
        self.thread = ThreadPoolExecutor(1)


class Mirror(Cache):
    """Stands in for a store's cache. Any thread may read it, and a read never waits."""

    def __init__(self, settings: Settings) -> None:
        self.fault: str | None = None  # the code of what keeps the copies from being fresh
        self._settings = settings
        self._always = {SHARED, settings.user or SHARED}
        self._source = _Source(settings)
        self._copies: dict[str, _Copy] = {}
        self._versions: dict[str, tuple[int, int]] = {}  # of each owner who has a model
        self._tried, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()
        self._tried.wait()

    def close(self) -> None:
        """Stop following the store."""
        self._closed.set()

    def holds(self, owner: str) -> bool:
        """Whether this owner's mail can be scored from memory. A newcomer needs no copy."""
        return SHARED in self._copies and (owner in self._copies or owner not in self._versions)

    def state(self, owner: str) -> State:
        """Return an owner's state, as last copied."""
        held = self._copies.get(owner)
        if not held:
            return State(owner)
        held.used = time.monotonic()
        return held.state

    def weights(self, owner: str, keys: Integers) -> Rows:
        """Return the weights of these keys, as last copied."""
        held = self._copies.get(owner)
        return (held.weights if held else _NO_WEIGHTS).get(keys)

    def consult(self, owner: str, task: Callable[[SpamFilter], T]) -> Future[T]:
        """Run `task` in the background, on the store itself. Afterwards, `owner` is held."""
        source = self._source

        def run() -> T:
            if not self.holds(owner):
                self._update(source.filter, owner)
            return task(source.filter)

        return source.thread.submit(run)

    def _follow(self) -> None:
        while not self._closed.is_set():
            work = self._source.thread.submit(self._refresh, self._source.filter)
            if not wait([work], SLOW).done:
                self._report(StoreError("the store is slow to answer"))
            if wait([work], STUCK).done:
                self._report(work.exception())
            else:
                self._source = _Source(self._settings)
            self._closed.wait(REFRESH)
        self._source.thread.submit(self._source.filter.close)

    def _report(self, fault: BaseException | None) -> None:
        code = error_code(fault) if fault else None
        if code != self.fault:
            log.warning(cause(fault) if fault else "the store answers again")
        self.fault = code
        self._tried.set()

    def _refresh(self, direct: SpamFilter) -> None:
        if not direct.exists:
            self._copies = {}
            raise StoreMissingError(f"nothing has been learned at {direct.location}")
        reader = direct.store.reader
        if self._settings.serve.personal_models:
            self._versions = reader.versions()
        else:
            self._versions = {owner: _version(reader.state(owner)) for owner in self._always}
        for owner in self._always.union(self._copies):
            held = self._copies.get(owner)
            if not held or _version(held.state) != self._versions.get(owner, (0, 0)):
                self._update(direct, owner)
        self._evict()

    def _update(self, direct: SpamFilter, owner: str) -> None:
        cache, held = direct.store.cache, self._copies.get(owner)
        state = cache.state(owner)
        is_new = not held or held.state.epoch != state.epoch
        if (is_new and owner == SHARED) or state.tokenizer not in (None, TOKENIZER_VERSION):
            # Indexing, and rebuilding for a new tokenizer, must not be left to the scoring thread.
            (direct.for_user(owner) if owner else direct).preload()
            state = cache.state(owner)
        # Its tables are immutable, so a shallow copy is safe from later lessons.
        weights = copy(cache.load(owner))
        self._copies[owner] = _Copy(state, weights, held.used if held else time.monotonic())

    def _evict(self) -> None:
        """Drop the personal models that were used longest ago, until the rest fit."""
        personal = [held for owner, held in self._copies.items() if owner not in self._always]
        excess = sum(held.charge for held in personal) - MAX_PERSONAL_KEYS
        for held in sorted(personal, key=lambda held: held.used)[:-1] if excess > 0 else ():
            del self._copies[held.state.owner]
            excess -= held.charge
            if excess <= 0:
                break


def _version(state: State) -> tuple[int, int]:
    return state.revision, state.epoch
