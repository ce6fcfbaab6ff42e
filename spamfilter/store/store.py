"""One store, as a process holds it."""

from functools import cached_property
from typing import TYPE_CHECKING

from spamfilter.models.adaptive import Experience
from spamfilter.models.counts import Counts, Rows
from spamfilter.store.address import Address
from spamfilter.store.cache import Cache
from spamfilter.store.reader import SHARED, Reader, State
from spamfilter.tokens.tokenizer import Integers

if TYPE_CHECKING:
    from spamfilter.store.writer import Writer


class Store:
    """The light read path, its cache, and a writer that is loaded only when it is needed."""

    def __init__(self, address: Address, lock_timeout: float, max_age: float) -> None:
        self.address = address
        self.reader = Reader(address)
        self.cache = Cache(self.reader, max_age)
        self._lock_timeout = lock_timeout

    @cached_property
    def writer(self) -> "Writer":
        """Transactions through SQLAlchemy."""
        from spamfilter.store.writer import Writer

        return Writer(self.reader, self._lock_timeout)

    def weights(self, owner: str, keys: Integers) -> Rows:
        """Return the weights that an owner scores with: the shared ones, with their own on top."""
        rows = self.cache.weights(owner, keys)
        return rows + self.cache.weights(SHARED, keys) if owner else rows

    def weights_beneath(self, owner: str, keys: Integers) -> Rows:
        """Return the weights that an owner's first lesson starts from."""
        return self.cache.weights(SHARED, keys) if owner else Counts.empty().get(keys)

    def experience_beneath(self, owner: str) -> Experience:
        """Return the experience that made `weights_beneath`."""
        state = self.cache.state(SHARED) if owner else State(SHARED)
        return Experience(state.spam, state.ham)

    def close(self) -> None:
        """Drop the connections. The store opens again when it is next used."""
        self.reader.close()
        if "writer" in vars(self):
            self.writer.close()
