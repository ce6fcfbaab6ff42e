"""One atomic change to an owner's model: its ledger, word counts, weights and summary."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Table, bindparam, delete, select

from spamfilter.models import calibration
from spamfilter.models.adaptive import Experience, is_upset
from spamfilter.models.counts import Counts, Rows, occupied, total
from spamfilter.models.textbook import Vocabulary, Words
from spamfilter.store import schema
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.pages import JOURNAL_STEPS, due, pages_of
from spamfilter.store.reader import State, word_counts
from spamfilter.store.store import Store
from spamfilter.store.writer import insert_rows
from spamfilter.tokens.fields import TOKENIZER_VERSION
from spamfilter.tokens.tokenizer import KEY_BITS, Integers, spell_words

KEYS_PER_PAGE = 32  # at most, on average, when they are laid out
MAX_KEYS_PER_PAGE = 128
MAX_JOURNAL_KEYS = 30_000  # in one change; after a larger one, followers load all the weights
_WORDS_AT_ONCE = 20_000

_MODEL = select(schema.models).where(schema.models.c.owner == bindparam("mine"))


class Revision:
    """The changes of one transaction. `model` is the owner's row, saved on commit."""

    def __init__(self, store: Store, connection: Connection, owner: str) -> None:
        self.store = store
        self.owner = owner
        self.ledger = Ledger(connection, owner)
        self.connection = connection
        row = connection.execute(_MODEL, {"mine": owner}).mappings().first()
        self.model = dict(row) if row else _new_model(owner)
        # Only the very next change can undo a rebuild.
        self.undo, self.model["undo"] = self.model["undo"], None
        self._changes: list[Counts] = []
        self._is_changed = self._is_cleared = self._restarts_journal = False

    def next_ids(self, count: int) -> range:
        """Reserve ids for new lessons."""
        self._is_changed |= count > 0
        self.model["last_id"] += count
        return range(self.model["last_id"] - count + 1, self.model["last_id"] + 1)

    def add(
        self, entries: Sequence[Entry], change: Counts, words: Iterable[Words], sign: int = 1
    ) -> None:
        """Add what some lessons contribute, or with a `sign` of -1 take it away."""
        self._is_changed = True
        for entry in entries:
            self.model[entry.label] += sign
            if is_upset(entry.score, entry.label == "spam", entry.correction):
                self.model["upsets"] += sign
        self._changes.append(change if sign > 0 else -change)
        self._add_words(words, sign)

    def clear(self) -> None:
        """Drop all the counts, so that a rebuild can add them again."""
        self._is_changed = True
        self._delete(schema.words)
        self._set_vocabulary(Vocabulary.empty())
        self.model.update(spam=0, ham=0, upsets=0, run=0, tokenizer=TOKENIZER_VERSION)
        self._changes, self._is_cleared = [], True

    def restart_journal(self) -> None:
        """Empty the journal on commit, with the hashes of forgotten text that it holds."""
        self._is_changed = self._restarts_journal = True

    def weights(self, keys: Integers) -> Rows:
        """Return the weights that the next lesson starts from."""
        if self._is_cleared:
            rows = self.store.weights_beneath(self.owner, keys)
        else:
            self.store.cache.expire(self.owner)
            self.store.cache.state(self.owner)
            rows = self.store.weights(self.owner, keys)
        return sum((change.get(keys) for change in self._changes), rows)

    def experience(self) -> Experience:
        """Return the experience that made `weights`."""
        beneath, model = self.store.experience_beneath(self.owner), self.model
        return Experience(beneath.spam + model["spam"], beneath.ham + model["ham"], model["upsets"])

    def save(self) -> None:
        """Write the weights and the owner's row."""
        if not self._is_changed:
            return
        model = self.model
        model["revision"] += 1
        if self._changes or self._is_cleared:
            changes = self._changes or [Counts.empty()]
            change = changes[0] if len(changes) == 1 else total(changes)
            self._write_weights(change)
            samples = (self.ledger.scores(label, calibration.SAMPLE) for label in ("spam", "ham"))
            model["scale"] = calibration.fit_scale(*samples)
        row = [model[column.name] for column in schema.models.columns]
        insert_rows(self.connection, schema.models, [row], replace=True)

    def _write_weights(self, change: Counts) -> None:
        model, reader = self.model, self.store.reader
        stored = State(self.owner) if self._is_cleared else reader.state(self.owner)
        if self._restarts_journal or self._is_cleared or len(change) > MAX_JOURNAL_KEYS:
            unpaged = reader.unpaged(stored)
            self._write_pages(stored, total([change, *unpaged]) if unpaged else change)
            self._delete(schema.changes)
            model.update(epoch=secrets.randbits(62), step=0)
        elif len(change):
            step = model["step"] = stored.step + 1
            self._write_pages(
                stored, total([due(c, step) for c in (change, *reader.unpaged(stored))])
            )
            self._delete(schema.changes, schema.changes.c.step <= step - JOURNAL_STEPS)
            insert_rows(self.connection, schema.changes, [(self.owner, step, change.pack())])

    def _write_pages(self, stored: State, change: Counts) -> None:
        """Rewrite the pages that a change touches, or all of them once they have grown too full."""
        model, reader = self.model, self.store.reader
        if stored.keys + len(change) > MAX_KEYS_PER_PAGE << stored.page_bits or not stored.keys:
            weights = total([reader.pages(stored), change]) if stored.keys else change
            self._delete(schema.weights)
            model.update(keys=len(weights), page_bits=(len(weights) // KEYS_PER_PAGE).bit_length())
            pages = pages_of(weights.keys, model["page_bits"])
        else:
            old = reader.pages(stored, change.keys)
            weights = total([old, change])
            model["keys"] += len(weights) - len(old)
            pages = pages_of(change.keys, model["page_bits"])
        data, shift = weights.pack(), KEY_BITS - model["page_bits"]
        bounds = weights.keys.searchsorted([pages << shift, pages + 1 << shift])
        spans = zip(pages.tolist(), *(bounds * Counts.PACKED_BYTES).tolist(), strict=True)
        rows = ((self.owner, page, data[start:end]) for page, start, end in spans)
        insert_rows(self.connection, schema.weights, rows, replace=True)

    def _add_words(self, pieces: Iterable[Words], sign: int) -> None:
        table = schema.words
        vocabulary = self._vocabulary()
        is_first = not vocabulary.size
        for counts, spellings in pieces:
            for start in range(0, len(counts), _WORDS_AT_ONCE):
                some = slice(start, start + _WORDS_AT_ONCE)
                keys, change = counts.keys[some], sign * counts.rows[some]
                old = np.zeros_like(change) if is_first else self._stored_words(keys)
                new = old + change
                vocabulary = vocabulary.after(old, new)
                kept = occupied(new)
                spelled = spell_words(keys[kept], spellings[some][kept])
                rows = zip(repeat(self.owner), keys[kept].tolist(), spelled, *new[kept].T.tolist())
                insert_rows(self.connection, table, rows, replace=not is_first)
                if len(kept) < len(keys):
                    self._delete(table, table.c.key.in_(np.delete(keys, kept).tolist()))
        self._set_vocabulary(vocabulary)

    def _stored_words(self, keys: Integers) -> Rows:
        # On this transaction's own connection, which sees what it has written so far.
        sql, parameters = self.store.reader.words_query(self.owner, keys)
        return word_counts(self.connection.exec_driver_sql(sql, parameters).all()).get(keys)

    def _vocabulary(self) -> Vocabulary:
        occurrences = np.array([self.model["spam_words"], self.model["ham_words"]])
        return Vocabulary(occurrences, Counts.unpack(self.model["histogram"]))

    def _set_vocabulary(self, vocabulary: Vocabulary) -> None:
        spam, ham = vocabulary.occurrences.tolist()
        self.model.update(spam_words=spam, ham_words=ham, histogram=vocabulary.histogram.pack())

    def _delete(self, table: Table, *conditions: ColumnElement[bool]) -> None:
        self.connection.execute(delete(table).where(table.c.owner == self.owner, *conditions))


@contextmanager
def revise(store: Store, owner: str) -> Iterator[Revision]:
    """Change an owner's model atomically and durably."""
    with store.writer.transaction() as connection:
        revision = Revision(store, connection, owner)
        yield revision
        revision.save()
    store.cache.expire(owner)


def _new_model(owner: str) -> dict[str, Any]:
    blank = {column.name: None if column.nullable else 0 for column in schema.models.columns}
    epoch = secrets.randbits(62)
    return blank | {
        "owner": owner,
        "epoch": epoch,
        "tokenizer": TOKENIZER_VERSION,
        "histogram": b"",
    }
