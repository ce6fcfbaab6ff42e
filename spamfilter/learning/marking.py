"""The marks that lessons and known senders leave among the weights."""

from collections.abc import Iterable, Sequence

import numpy as np

from spamfilter.mail.reading import Reading
from spamfilter.models.counts import HAM, SPAM, Counts, sum_by_key
from spamfilter.senders.marks import Mark, digest, key, scope_of
from spamfilter.senders.rules import hint_of, sender_of
from spamfilter.store.ledger import Entry
from spamfilter.store.senders import Known

_KINDS = {
    "block": (Mark.LISTED, SPAM),
    "allow": (Mark.LISTED, HAM),
    "own": (Mark.CONTACT, SPAM),
    "correspondent": (Mark.CONTACT, HAM),
    "sent": (Mark.SENT, HAM),
}


def lesson_marks(entries: Sequence[Entry], readings: Sequence[Reading]) -> Counts:
    """Return the marks of some lessons. Those of a bounded lesson hold for its author alone."""
    cells = []
    for entry, reading in zip(entries, readings, strict=True):
        whose = entry.owner or (entry.author if entry.bounded else "")
        scope, clues = scope_of(whose, bool(entry.owner)), []
        if not entry.forged and (sender := sender_of(reading)):
            clues.append((Mark.SEEN, digest(sender)))
            clues += [(Mark.CORRECTED, digest(sender))] if entry.correction else []
        if not entry.inferred:
            clues.append((Mark.HINT, hint_of(reading)))
            clues.append((Mark.TAUGHT, digest(entry.identity.hex())))
        column = SPAM if entry.label == "spam" else HAM
        cells += [(key(mark, scope, clue), column) for mark, clue in clues]
    return _counted(cells)


def sender_marks(senders: Iterable[Known]) -> Counts:
    """Return the marks of known senders. They all lie in the shared model."""
    kinds = ((_KINDS[each.kind], each) for each in senders if each.kind in _KINDS)
    return _counted([(key(mark, scope_of(s.owner), s.digest), side) for (mark, side), s in kinds])


def _counted(cells: list[tuple[int, int]]) -> Counts:
    keys, columns = np.array(cells, np.int64).reshape(-1, 2).T
    return sum_by_key(keys, np.eye(2, dtype=np.int32)[columns])[0]
