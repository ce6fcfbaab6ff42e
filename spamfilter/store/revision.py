"""One atomic change to an owner's model: its ledger, word counts, weights and summary."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import ColumnElement, Table, delete

from spamfilter.models.counts import Counts, Rows, total
from spamfilter.models.model import Snapshot, Vocabulary
from spamfilter.models.textbook import Words
from spamfilter.store import schema
from spamfilter.store.cache import snapshot_of
from spamfilter.store.ledger import Ledger
from spamfilter.store.reader import JOURNAL_STEPS, SHARED, SLICES, State, due, pages_of
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction
from spamfilter.store.words import write_words
from spamfilter.tokens.fields import TOKENIZER_VERSION
from spamfilter.tokens.tokenizer import KEY_BITS, Integers

KEYS_PER_PAGE = 32  # at most, on average, when they are laid out
MAX_KEYS_PER_PAGE = 128
MAX_JOURNAL_KEYS = 150_000  # in one change; after a larger one, followers load all the weights
_PAGES_AT_ONCE = 2000  # so that a large model is never packed whole


@contextmanager
def revise(store: Store, owner: str) -> Iterator["Revision"]:
    """Change an owner's model atomically and durably."""
    with store.writing() as transaction:
        store.cache.expire()
        revision = Revision(store, transaction, owner)
        if revision.model.tokenizer > TOKENIZER_VERSION:
            raise store.database.too_new(f"tokenizer {revision.model.tokenizer}")
        yield revision
        revision.save()


class Revision:
    """The changes of one transaction. `model` is the owner's row as `save` will write it."""

    def __init__(self, store: Store, transaction: Transaction, owner: str) -> None:
        self._cache = store.cache
        self.transaction = transaction
        self.owner = owner
        self.ledger = Ledger(transaction, owner)
        self._stored = self.model = transaction.reader.state(owner)
        self._is_cleared = self._is_changed = self._restarts_journal = False
        self._changes: list[Counts] = []

    def set(self, **columns: Any) -> None:
        """Change the owner's row."""
        self.model, self._is_changed = self.model._replace(**columns), True

    def next_ids(self, count: int) -> range:
        """Reserve ids for new lessons."""
        if count:
            self.set(last_id=self.model.last_id + count)
        return range(self.model.last_id - count + 1, self.model.last_id + 1)

    def add(self, change: Counts, words: Iterable[Words] | None = None, sign: int = 1) -> None:
        """Add to the weights and the word counts, or with a `sign` of -1 take away."""
        self._changes.append(change if sign > 0 else -change)
        self._is_changed = True
        if words is not None:
            vocabulary = self.transaction.reader.vocabulary(self.model)
            self._summarise(write_words(self.transaction, self.owner, vocabulary, words, sign))

    def weights(self, keys: Integers) -> Rows:
        """Return the weights of these keys as they now stand, with the models beneath."""
        owners = beneath(self.owner) + ([] if self._is_cleared else [self.owner])
        stored = self._cache.weights(owners, keys).rows(keys)
        return sum((change.get(keys) for change in self._changes), stored)

    def totals(self) -> Snapshot:
        """Return the numbers of lessons and the scale, likewise."""
        return snapshot_of([*self._cache.states(beneath(self.owner)), self.model])

    def clear(self) -> None:
        """Drop all the counts, so that a rebuild can add them again."""
        self._delete(schema.words)
        self._summarise(Vocabulary())
        self.set(spam=0, ham=0, tokenizer=TOKENIZER_VERSION)
        self._changes, self._is_cleared = [], True

    def erase(self) -> None:
        """Leave no trace of what was removed, not even the hashes of its text in the journal."""
        self.transaction.note_erasure()
        self._is_changed = self._restarts_journal = True

    def save(self) -> None:
        """Write the weights and the owner's row."""
        if not self._is_changed:
            return
        self.set(revision=self.model.revision + 1, epoch=self.model.epoch or secrets.randbits(62))
        if self._changes or self._is_cleared:
            changes = [change for change in self._changes if len(change)] or [Counts.empty()]
            self._write_weights(changes[0] if len(changes) == 1 else total(changes))
        self.transaction.insert(schema.models, [self.model], replace=True)

    def _write_weights(self, change: Counts) -> None:
        stored = State(self.owner) if self._is_cleared else self._stored
        reader = self.transaction.reader
        if self._restarts_journal or self._is_cleared or len(change) > MAX_JOURNAL_KEYS:
            unpaged = reader.unpaged(stored)
            self._write_pages(stored, total([change, *unpaged]) if unpaged else change)
            self._delete(schema.changes)
            self.set(epoch=secrets.randbits(62), step=0)
        elif len(change):
            self.set(step=(step := stored.step + 1))
            since = reader.changes(stored, step - SLICES).values()  # this slice's last turn
            self._write_pages(stored, total([due(each, step) for each in (change, *since)]))
            self._delete(schema.changes, schema.changes.c.step <= step - JOURNAL_STEPS)
            self.transaction.insert(schema.changes, [(self.owner, step, change.pack())])

    def _write_pages(self, stored: State, change: Counts) -> None:
        """Rewrite the pages that a change touches, or all of them once they have grown too full."""
        reader = self.transaction.reader
        if stored.keys + len(change) > MAX_KEYS_PER_PAGE << stored.page_bits or not stored.keys:
            weights = total([reader.pages(stored), change]) if stored.keys else change
            self._delete(schema.weights)
            self.set(keys=len(weights), page_bits=(len(weights) // KEYS_PER_PAGE).bit_length())
            pages = pages_of(weights.keys, self.model.page_bits)
        else:
            old = reader.pages(stored, change.keys)
            weights = total([old, change])
            self.set(keys=stored.keys + len(weights) - len(old))
            pages = pages_of(change.keys, self.model.page_bits)
        if weights.rows.min(initial=0) < 0:
            raise reader.database.miscounted("its weights differ from its lessons")
        shift = KEY_BITS - self.model.page_bits
        for at in range(0, len(pages), _PAGES_AT_ONCE):
            some = pages[at : at + _PAGES_AT_ONCE]
            bounds = weights.keys.searchsorted([some << shift, some + 1 << shift])
            span = slice(bounds[0, 0], bounds[1, -1])
            data = Counts(weights.keys[span], weights.rows[span]).pack()
            cuts = ((bounds - span.start) * Counts.PACKED_BYTES).tolist()
            spans = zip(some.tolist(), *cuts, strict=True)
            rows = ((self.owner, page, data[start:end]) for page, start, end in spans)
            self.transaction.insert(schema.weights, rows, replace=True)

    def _summarise(self, vocabulary: Vocabulary) -> None:
        spam, ham = vocabulary.occurrences.tolist()
        self.set(spam_words=spam, ham_words=ham, histogram=vocabulary.histogram.pack())

    def _delete(self, table: Table, *conditions: ColumnElement[bool]) -> None:
        doomed = delete(table).where(table.c.owner == self.owner, *conditions)
        self.transaction.connection.execute(doomed)


def beneath(owner: str) -> list[str]:
    """Return the models that an owner's first lesson is learned on top of."""
    return [SHARED] if owner else []
