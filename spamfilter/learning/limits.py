"""How far one user may sway the shared model.

One person's newsletter is another's spam, and anyone can move the wrong mail. So a user's report
stays light until the model, or enough other users, agree with it. Even then it weighs at most one
message.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from spamfilter.mail.packing import intact
from spamfilter.models.adaptive import distinct_tokens, field_numbers, log_ratios
from spamfilter.models.calibration import Scale
from spamfilter.models.settling import Numbered
from spamfilter.models.tuning import UNIT
from spamfilter.results import Selection
from spamfilter.store.ledger import Entry
from spamfilter.store.revision import Revision
from spamfilter.tokens.tokenizer import FIELD_MASK, Integers, tokenize

QUORUM = 3  # users
# In thousandths of a message, for each user short of that. A rescue may save others' copies.
LONE_WEIGHT = {"spam": 12, "ham": 50}
ALIKE = 0.3  # the share of two messages' words that both have
BACKING = 1.5  # the log-odds from which the model backs a report of spam, and not one of ham
CONTRADICTION = 1  # log-odds; it backs no user most of whose reports it contradicts by this much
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


def freed_if_backed(entries: Sequence[Entry], scale: Scale) -> list[Entry]:
    """Lift the caps of reports that came in bulk, where their first scores back them."""
    by_user = defaultdict(list)
    for report in (entry for entry in entries if entry.cap == 0):
        by_user[report.author, report.label].append(report)
    freed = {
        report.id
        for reports in by_user.values()
        if _are_credible(reports, scale)
        for report in reports
        if _is_backed(report.label, scale.log_odds(report.score or 0))
    }
    return [entry._replace(cap=None) if entry.id in freed else entry for entry in entries]


def capped(revision: Revision, report: Entry) -> list[Entry]:
    """Return a new report, and then the recent ones that are like it, each with its cap."""
    ledger, scale = revision.ledger, revision.totals().scale
    ids = report.id - RECENT, report.id
    recent = ledger.reports(COMPARED, Selection(ids=ids, label=report.label))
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
    score = float(log_ratios(revision.weights(keys[0])) @ lessons.shares[: len(keys[0])])
    score += lessons.priors()[0]
    # Light reports of like mail must not add up to the model's backing.
    is_backed = _is_backed(report.label, scale.log_odds(score)) and not _light(alike)
    earlier = ledger.reports(COMPARED, Selection(report.author, label=report.label))
    # Like reports share the weight, as do a user's own, so a user who makes many stops counting.
    sharers = {*alike, *_light(earlier)}
    # At least 1, since 0 marks a report that has not been compared with others.
    light = max(1, LONE_WEIGHT[report.label] * users // (1 + len(sharers)))
    is_free = users >= QUORUM or (is_backed and _are_credible(earlier, scale))
    return [entry._replace(cap=None if is_free else light) for entry in (report, *alike)]


def _is_backed(label: str, log_odds: float) -> bool:
    return (log_odds >= BACKING) == (label == "spam")


def _are_credible(reports: Sequence[Entry], scale: Scale) -> bool:
    """Missed spam mostly leaned to spam already, while good mail that is junked does not."""
    leanings = [scale.log_odds(e.score or 0) * (1 if e.label == "spam" else -1) for e in reports]
    return 2 * sum(leaning < -CONTRADICTION for leaning in leanings) <= len(reports)


def _light(reports: Sequence[Entry]) -> list[Entry]:
    return [report for report in reports if report.cap is not None]


def _words(keys: Integers) -> set[int]:
    return set(keys[np.isin(keys & FIELD_MASK, _WORDS)].tolist())
