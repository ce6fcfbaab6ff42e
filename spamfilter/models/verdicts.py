"""Evidence becomes verdicts, and explanations of them."""

from typing import NamedTuple

import numpy as np

from spamfilter.models.model import Evidence, Snapshot
from spamfilter.models.tuning import MIN_LESSONS
from spamfilter.results import FieldEvidence, Result, Verdict
from spamfilter.stats import logistic
from spamfilter.tokens.fields import FIELDS
from spamfilter.tokens.tokenizer import FIELD_MASK

RULE_MARGIN = 3.0  # in log-odds

_FIELD_NAMES = [field.name for field in FIELDS]


class Thresholds(NamedTuple):
    """The log-odds below which mail is ham, and from which it is spam."""

    ham_below: float
    spam_from: float


def judge(evidence: Evidence, snapshot: Snapshot, thresholds: Thresholds) -> list[Result]:
    """Return each message's result."""
    ham_below, spam_from = thresholds
    is_ready = min(snapshot.spam, snapshot.ham) >= MIN_LESSONS
    baseline = sum(evidence.baseline.values())
    results = []
    for summed in np.add.reduce(evidence.by_field(), axis=1).tolist():
        log_odds = summed + baseline
        verdict: Verdict = "unsure"
        if is_ready and not ham_below <= log_odds < spam_from:
            verdict = "spam" if log_odds >= spam_from else "ham"
        results.append(Result(verdict, logistic(log_odds), log_odds))
    return results


def overruled(result: Result, verdict: str, thresholds: Thresholds) -> Result:
    """Return a result moved well past a threshold, unless it has that verdict already."""
    if verdict == result.verdict:
        return result
    if verdict == "spam":
        log_odds = max(result.log_odds, thresholds.spam_from + RULE_MARGIN)
        return Result("spam", logistic(log_odds), log_odds)
    log_odds = min(result.log_odds, thresholds.ham_below - RULE_MARGIN)
    return Result("ham", logistic(log_odds), log_odds)


def lowered(result: Result, by: float, thresholds: Thresholds) -> Result:
    """Return a result with more evidence for good mail."""
    log_odds, verdict = result.log_odds - by, result.verdict
    if result.log_odds >= thresholds.spam_from > log_odds:
        verdict = "unsure"
    if result.log_odds >= thresholds.ham_below > log_odds:
        verdict = "ham"
    return Result(verdict, logistic(log_odds), log_odds)


def field_totals(evidence: Evidence) -> list[dict[str, float]]:
    """Return each message's evidence by field alone, which reveals no learned word."""
    rows = (zip(_FIELD_NAMES, row, strict=False) for row in evidence.by_field().tolist())
    baseline = evidence.baseline.items()
    return [{name: value for name, value in (*baseline, *sums) if value} for sums in rows]


def itemise(evidence: Evidence, texts: dict[int, str]) -> tuple[FieldEvidence, ...]:
    """Return one message's evidence by field and token, strongest first."""
    groups: dict[str, list[tuple[str, float]]] = {}
    for place in np.argsort(-np.abs(evidence.values), kind="stable").tolist():
        key, value = int(evidence.features.keys[place]), float(evidence.values[place])
        if value:
            groups.setdefault(FIELDS[key & FIELD_MASK].name, []).append((texts[key], value))
    totals = sorted(field_totals(evidence)[0].items(), key=lambda total: -abs(total[1]))
    return tuple(FieldEvidence(name, value, tuple(groups.get(name, ()))) for name, value in totals)


def missing(snapshot: Snapshot) -> str | None:
    """Say what the filter lacks before it will give verdicts, if anything."""
    short = {"spam": MIN_LESSONS - snapshot.spam, "ham": MIN_LESSONS - snapshot.ham}
    return " and ".join(f"{n} more {label}" for label, n in short.items() if n > 0) or None
