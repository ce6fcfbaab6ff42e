"""One atomic change to an owner's model: its ledger, word counts, weights and summary."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise, repeat
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Table, bindparam, delete, select

from spamfilter.fields import TOKENIZER_VERSION
from spamfilter.models import calibration
from spamfilter.models.adaptive import Experience, is_upset
from spamfilter.models.counts import Counts, Rows, occupied, total
from spamfilter.models.textbook import Vocabulary, Words
from spamfilter.store import schema
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.store.reader import word_counts
from spamfilter.store.store import Store
from spamfilter.store.writer import insert_rows
from spamfilter.tokenizer import KEY_BITS, Integers, spell_words

KEYS_PER_PAGE = 32
# A cold start reads the whole journal, and a fold rewrites every page.
MAX_JOURNAL_KEYS = 32_000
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
        self._change: list[Counts] = []
        self._replacement: Counts | None = None
        self._is_changed = False

    def next_ids(self, count: int) -> range:
        """Reserve ids for new lessons."""
        self._is_changed |= count > 0
        self.model["last_id"] += count
        return range(self.model["last_id"] - count + 1, self.model["last_id"] + 1)

    def add(self, entries: Sequence[Entry], change: Counts, words: Words, sign: int = 1) -> None:
        """Add what some lessons contribute, or with a `sign` of -1 take it away."""
        self._is_changed = True
        for entry in entries:
            self.model[entry.label] += sign
            if is_upset(entry.score, entry.label == "spam", entry.correction):
                self.model["upsets"] += sign
        self._change.append(change if sign > 0 else -change)
        self._add_words(words if sign > 0 else words._replace(counts=-words.counts))

    def clear(self) -> None:
        """Drop all the counts, so that a rebuild can add them again."""
        self._is_changed = True
        self._delete(schema.words)
        self._set_vocabulary(Vocabulary.empty())
        self.model.update(spam=0, ham=0, upsets=0, run=0, tokenizer=TOKENIZER_VERSION)
        self._change, self._replacement = [], Counts.empty()

    def restart_journal(self) -> None:
        """Fold the journal away on commit, with the hashes of forgotten text that it holds."""
        self._is_changed = True
        if self._replacement is None:
            self._replacement = self._committed_weights()

    def weights(self, keys: Integers) -> Rows:
        """Return the weights that the next lesson starts from."""
        if self._replacement is None:
            self.store.cache.expire(self.owner)
            self.store.cache.state(self.owner)
            rows = self.store.weights(self.owner, keys)
        else:
            rows = self.store.weights_beneath(self.owner, keys) + self._replacement.get(keys)
        return sum((change.get(keys) for change in self._change), rows)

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
        if self._replacement is not None:
            parts = [part for part in (self._replacement, *self._change) if len(part)]
            self._write_pages(parts[0] if len(parts) == 1 else total([Counts.empty(), *parts]))
            self._delete(schema.changes)
            model.update(epoch=secrets.randbits(62), journal_from=model["revision"])
        elif len(change := total([Counts.empty(), *self._change])):
            self._journal(change)
        if self._change or self._replacement is not None:
            samples = (self.ledger.scores(label, calibration.SAMPLE) for label in ("spam", "ham"))
            model["scale"] = calibration.fit_scale(*samples)
        row = [model[column.name] for column in schema.models.columns]
        insert_rows(self.connection, schema.models, [row], replace=True)

    def _journal(self, change: Counts) -> None:
        model = self.model
        row = (self.owner, model["revision"], change.pack())
        insert_rows(self.connection, schema.changes, [row])
        model["journal_keys"] += len(change)
        if model["journal_keys"] > MAX_JOURNAL_KEYS:
            # The newer changes stay, so that a running process need not load everything again.
            model["journal_from"] = model["folded"]
            self._delete(schema.changes, schema.changes.c.revision <= model["folded"])
            self._write_pages(total([self._committed_weights(), change]))

    def _committed_weights(self) -> Counts:
        reader = self.store.reader
        state = reader.state(self.owner)
        return total([reader.pages(state), *reader.changes(state, state.folded)])

    def _write_pages(self, weights: Counts) -> None:
        bits = (len(weights) // KEYS_PER_PAGE).bit_length()
        data = weights.pack()
        starts = weights.keys.searchsorted(np.arange((1 << bits) + 1) << KEY_BITS - bits)
        bounds = pairwise((starts * Counts.PACKED_BYTES).tolist())
        self._delete(schema.weights)
        insert_rows(
            self.connection,
            schema.weights,
            ((self.owner, page, data[a:b]) for page, (a, b) in enumerate(bounds) if a < b),
        )
        self.model.update(
            folded=self.model["revision"], page_bits=bits, paged_keys=len(weights), journal_keys=0
        )

    def _add_words(self, words: Words) -> None:
        table = schema.words
        vocabulary = self._vocabulary()
        is_first = not vocabulary.size
        for start in range(0, len(words.counts), _WORDS_AT_ONCE):
            piece = slice(start, start + _WORDS_AT_ONCE)
            keys, change = words.counts.keys[piece], words.counts.rows[piece]
            old = np.zeros_like(change) if is_first else self._stored_words(keys)
            new = old + change
            vocabulary = vocabulary.after(old, new)
            kept = occupied(new)
            spelled = spell_words(keys[kept], words.spellings[piece][kept])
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
