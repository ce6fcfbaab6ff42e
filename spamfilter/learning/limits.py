"""How far one user may sway the shared model."""

from collections.abc import Callable, Sequence

import numpy as np

from spamfilter.mail.packing import unpack_reading
from spamfilter.models import settling
from spamfilter.models.adaptive import distinct_tokens, field_numbers, log_ratios
from spamfilter.models.calibration import Scale
from spamfilter.models.counts import Rows
from spamfilter.models.settling import Numbered
from spamfilter.models.snapshot import Snapshot
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.tokens.tokenizer import FIELD_MASK, Integers, tokenize

QUORUM = 3  # users
# In thousandths of a message, for each user short of that. A rescue may save others' copies.
LONE_WEIGHT = {"spam": 12, "ham": 50}
ALIKE = 0.3  # the share of two messages' words that both have
BACKING = 1.5  # log-odds

_WORDS = field_numbers("body", "from", "link")


def is_report(entry: Entry) -> bool:
    """Whether a lesson is one user's word, in the shared model, that mail is spam or was not."""
    return entry.bounded and (entry.label == "spam" or entry.correction)


def is_backed(label: str, log_odds: float) -> bool:
    """Whether the model leans far enough to a label to stand in for other users."""
    return (log_odds if label == "spam" else -log_odds) >= BACKING


def capped(
    ledger: Ledger,
    report: Entry,
    recent: Sequence[Entry],
    known: Callable[[Integers], Rows],
    scale: Scale,
) -> list[Entry]:
    """Return a new report, and then the `recent` ones that are like it, each with its cap."""
    entries = [report, *recent]
    tokens = tokenize(list(map(unpack_reading, ledger.readings(entries))))
    found = Numbered.of(distinct_tokens(tokens))
    keys = np.split(found.keys.take(found.numbers), found.bounds[1:-1])
    own, *others = (set(each[np.isin(each & FIELD_MASK, _WORDS)].tolist()) for each in keys)
    pairs = zip(recent, others, strict=True)
    alike = [entry for entry, words in pairs if len(own & words) > ALIKE * len(own | words)]
    users = len({entry.author for entry in (report, *alike)})
    score = float(log_ratios(known(keys[0])) @ found.shares[: len(keys[0])])
    is_sure = is_backed(report.label, scale.log_odds(score)) and all(e.cap is None for e in alike)
    # At least 1, since 0 marks a report that has not been compared with others.
    lone = max(1, LONE_WEIGHT[report.label] * users // (1 + len(alike)))
    cap = None if users >= QUORUM or is_sure else lone
    return [entry._replace(cap=cap) for entry in (report, *alike)]


RECORD = 50  # an author's newest lessons of a class, by which their allowance is set


class Aims:
    """Gives each lesson its aim, once `new` lessons have joined the `model`.

    `earlier` gives an author's newest bounded lessons of a class, apart from the new ones.
    """

    def __init__(
        self,
        model: Snapshot,
        new: Sequence[Entry],
        earlier: Callable[[str, str], list[Entry]] = lambda author, label: [],
    ) -> None:
        spam = sum(entry.label == "spam" for entry in new)
        self._totals = model.spam + spam, model.ham + len(new) - spam
        self._scale, self._earlier = model.scale, earlier
        self._heard: dict[tuple[str, str], list[Entry]] = {}
        self._allowances: dict[tuple[str, str], int] = {}

    def hear(self, entry: Entry) -> Entry:
        """Take note of a new lesson's first score. Return it, without its cap if that backs it."""
        if not entry.bounded:
            return entry
        self._heard.setdefault((entry.author, entry.label), []).append(entry)
        self._allowances.pop((entry.author, entry.label), None)
        is_freed = entry.cap == 0 and is_backed(entry.label, self._scale.log_odds(entry.score or 0))
        return entry._replace(cap=None) if is_freed else entry

    def of(self, entry: Entry) -> settling.Aim:
        """A bounded lesson weighs nothing until it is scored, so that none vouches for itself."""
        aim = settling.aim(entry.label == "spam", entry.inferred, entry.correction, *self._totals)
        if not entry.bounded:
            return aim
        most = 0 if entry.score is None else self._allowance(entry)
        return aim._replace(most=most if entry.cap is None else min(most, max(entry.cap, 0)))

    def _allowance(self, entry: Entry) -> int:
        key = entry.author, entry.label
        if key not in self._allowances:
            record = sorted([*self._earlier(*key), *self._heard.get(key, ())])[-RECORD:]
            log_odds = [self._scale.log_odds(each.score or 0) for each in record]
            self._allowances[key] = settling.allowance(entry.label == "spam", log_odds)
        return self._allowances[key]
