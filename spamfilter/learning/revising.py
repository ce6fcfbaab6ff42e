"""Changing a model: its transaction and its totals."""

from collections.abc import Iterator
from contextlib import contextmanager

from spamfilter.learning.counting import Counted
from spamfilter.learning.marking import sender_marks
from spamfilter.models.counts import Counts
from spamfilter.store.reader import SHARED
from spamfilter.store.revision import Revision
from spamfilter.store.senders import known_senders
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction
from spamfilter.tokens.fields import TOKENIZER_VERSION


@contextmanager
def revise(store: Store, owner: str) -> Iterator[Revision]:
    """Change an owner's model atomically and durably."""
    with store.writing() as transaction:
        store.cache.expire()
        revision = Revision(transaction, owner)
        if revision.model.tokenizer > TOKENIZER_VERSION:
            raise store.database.too_new(f"tokenizer {revision.model.tokenizer}")
        yield revision
        revision.save()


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
