"""How far one user may sway the shared model.

One person's newsletter is another's spam, and anyone can move the wrong mail. So a user's report
stays light until the model, or enough other users, agree with it. Even then it weighs at most one
message.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from spamfilter.mail.packing import intact
from spamfilter.models.adaptive import UNIT, distinct_tokens, field_numbers, log_ratios
from spamfilter.models.calibration import Scale
from spamfilter.models.counts import Rows
from spamfilter.models.settling import Numbered
from spamfilter.store.ledger import Entry, Ledger
from spamfilter.tokens.tokenizer import FIELD_MASK, Integers, tokenize

QUORUM = 3  # users
# In thousandths of a message, for each user short of that. A rescue may save others' copies.
LONE_WEIGHT = {"spam": 12, "ham": 50}
ALIKE = 0.3  # the share of two messages' words that both have
BACKING = 1.5  # the log-odds from which the model backs a report of spam, and not one of ham
COMPARED, RECENT = 32, 5000  # a report is compared with so many others, among the newest lessons

_WORDS = field_numbers("body", "from", "link")


def is_report(entry: Entry) -> bool:
    """Whether a lesson is one user's word in the shared model, and more than mail that was kept."""
    return entry.bounded and (entry.label == "spam" or not entry.inferred)


def most(entry: Entry) -> float:
    """Return the most that a lesson may weigh."""
    if not entry.bounded:
        return math.inf
    return UNIT if entry.cap is None else max(entry.cap, 0)


def freed_if_backed(entry: Entry, scale: Scale) -> Entry:
    """Lift the cap of a report that came in bulk, if its first score backs it."""
    is_freed = entry.cap == 0 and _is_backed(entry.label, scale.log_odds(entry.score or 0))
    return entry._replace(cap=None) if is_freed else entry


def capped(
    ledger: Ledger, report: Entry, known: Callable[[Integers], Rows], scale: Scale
) -> list[Entry]:
    """Return a new report, and then the recent ones that are like it, each with its cap."""
    recent = ledger.reports(report.label, COMPARED, after=report.id - RECENT)
    found = ledger.with_readings([report, *recent])
    readings = {entry: reading for entry, data in found if (reading := intact(data))}
    if report not in readings:
        return [report]
    lessons = Numbered.of(distinct_tokens(tokenize(list(readings.values()))))
    keys = np.split(lessons.keys.take(lessons.numbers), lessons.bounds[1:-1])
    words = dict(zip(readings, map(_words, keys), strict=True))
    own = words.pop(report)
    alike = [entry for entry, its in words.items() if len(own & its) > ALIKE * len(own | its)]

    users = len({entry.author for entry in (report, *alike)})
    score = float(log_ratios(known(keys[0])) @ lessons.shares[: len(keys[0])])
    # Light reports of like mail must not add up to the model's backing.
    is_backed = _is_backed(report.label, scale.log_odds(score)) and not _any_light(alike)
    # Like reports share the weight, as do a user's own, so a user who makes many stops counting.
    sharers = {*alike, *(e for e in recent if e.author == report.author and e.cap is not None)}
    # At least 1, since 0 marks a report that has not been compared with others.
    light = max(1, LONE_WEIGHT[report.label] * users // (1 + len(sharers)))
    cap = None if users >= QUORUM or is_backed else light
    return [entry._replace(cap=cap) for entry in (report, *alike)]


def _is_backed(label: str, log_odds: float) -> bool:
    return (log_odds >= BACKING) == (label == "spam")


def _any_light(reports: Sequence[Entry]) -> bool:
    return any(report.cap is not None for report in reports)


def _words(keys: Integers) -> set[int]:
    return set(keys[np.isin(keys & FIELD_MASK, _WORDS)].tolist())
