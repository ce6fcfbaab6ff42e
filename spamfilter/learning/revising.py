"""Changing a model: what a lesson is learned on top of, and what follows from it."""

from collections.abc import Iterator
from contextlib import contextmanager

from spamfilter.learning.marking import sender_marks
from spamfilter.learning.replay import Counted
from spamfilter.models import calibration
from spamfilter.models.adaptive import TrackRecord, is_contradicted
from spamfilter.models.counts import Counts, Rows
from spamfilter.store.ledger import LABELS
from spamfilter.store.reader import SHARED
from spamfilter.store.revision import Revision
from spamfilter.store.senders import known_senders
from spamfilter.store.store import Store
from spamfilter.store.transactions import Transaction
from spamfilter.tokens.fields import TOKENIZER_VERSION
from spamfilter.tokens.tokenizer import Integers


@contextmanager
def revise(store: Store, owner: str) -> Iterator[Revision]:
    """Change an owner's model atomically and durably."""
    with store.writing() as transaction:
        store.cache.expire()
        revision = Revision(transaction, owner)
        if revision.model.tokenizer > TOKENIZER_VERSION:
            raise store.database.too_new(f"tokenizer {revision.model.tokenizer}")
        yield revision
        if revision.is_reweighed:
            samples = (revision.ledger.scores(label, calibration.SAMPLE) for label in LABELS)
            revision.set(scale=calibration.fit_scale(*samples))
        revision.save()


def apply(revision: Revision, counted: Counted, sign: int = 1) -> None:
    """Add what some lessons contribute, or with a `sign` of -1 take it away."""
    entries, model = counted.entries, revision.model
    spam = sum(entry.label == "spam" for entry in entries)
    against = sum(is_contradicted(e.score, e.label == "spam", e.correction) for e in entries)
    revision.set(spam=model.spam + sign * spam, ham=model.ham + sign * (len(entries) - spam))
    revision.set(upsets=model.upsets + sign * against)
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


def weights_now(store: Store, revision: Revision, keys: Integers) -> Rows:
    """Return the weights that the next lesson starts from."""
    owners = beneath(revision.owner) + ([] if revision.is_cleared else [revision.owner])
    return store.cache.weights(owners, keys).rows(keys) + revision.added(keys)


def record_now(store: Store, revision: Revision) -> TrackRecord:
    """Return the lessons that made `weights_now`."""
    shared, model = store.cache.totals(beneath(revision.owner)), revision.model
    return TrackRecord(shared.spam + model.spam, shared.ham + model.ham, model.upsets)
