"""How good a run of judgements was: pure functions of labels, scores and verdicts."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamfilter.models.model import Floats
from spamfilter.results import Result
from spamfilter.stats.conjugate import Rate

Flags = NDArray[np.bool_]

HAM_LOST = (0.001, 0.01)  # where the spam missed is reported
# Narrow towards both ends, where most mail lies and where verdicts are decided.
BANDS = (0.0, 0.001, 0.01, 0.1, 0.3, 0.7, 0.9, 0.99, 0.999, 1.0)


class Trace(NamedTuple):
    """One filter's judgements of labelled mail, in order."""

    is_spam: Flags
    is_ready: Flags  # whether enough had been learned for the verdict to count
    verdicts: NDArray[np.str_]
    probabilities: Floats
    scores: Floats

    @classmethod
    def of(cls, rows: Sequence[tuple[str, bool, Result]]) -> "Trace":
        """Gather rows of (label, is_ready, result)."""
        return cls(
            np.array([label == "spam" for label, _, _ in rows], np.bool_),
            np.array([is_ready for _, is_ready, _ in rows], np.bool_),
            np.array([result.verdict for _, _, result in rows], np.str_),
            np.array([result.probability for _, _, result in rows], np.float64),
            np.array([result.log_odds for _, _, result in rows], np.float64),
        )

    def part(self, which: slice | Flags) -> "Trace":
        """Return some of the judgements."""
        return Trace._make(column[which] for column in self)


class Verdicts(NamedTuple):
    """What a filter's own thresholds did."""

    ham_lost: Rate
    spam_caught: Rate
    unsure: Rate


class Band(NamedTuple):
    """The messages that were given from `low` up to `high` as their probability."""

    low: float
    high: float
    predicted: float  # their mean probability
    spam: Rate


def pooled(traces: Iterable[Trace]) -> Trace:
    """Join traces end to end."""
    return Trace._make(np.concatenate(columns) for columns in zip(*traces, strict=True))


def roc_error(trace: Trace) -> float:
    """Return 1-ROCA%: the share of (spam, ham) pairs in the wrong order, with ties as half.

    It is NaN unless both classes are there.
    """
    spam, ham = _by_class(trace)
    if not (len(spam) and len(ham)):
        return float("nan")
    below = (ham.searchsorted(spam, "left") + ham.searchsorted(spam, "right")).sum() / 2
    return float(100 * (1 - below / (len(spam) * len(ham))))


def spam_missed(trace: Trace, ham_lost: float) -> Rate:
    """Return the spam missed by the lowest threshold that loses at most this share of ham."""
    spam, ham = _by_class(trace)
    highest_kept = ham[-1 - int(ham_lost * len(ham))]
    return _rate(spam <= highest_kept)


def roc_curve(trace: Trace) -> tuple[Floats, Floats]:
    """Return the shares of ham lost and of spam missed, as the threshold falls past each ham."""
    spam, ham = _by_class(trace)
    return np.arange(len(ham)) / len(ham), spam.searchsorted(ham[::-1], "right") / len(spam)


def learning_curve(trace: Trace, points: int = 50) -> list[tuple[int, float]]:
    """Return (n, 1-ROCA% of the first n messages), from when both classes have been seen."""
    ends = np.unique(np.linspace(1, len(trace.scores), points + 1).round().astype(int)).tolist()
    errors = [(end, roc_error(trace.part(slice(end)))) for end in ends]
    return [(end, error) for end, error in errors if not np.isnan(error)]


def verdicts(trace: Trace) -> Verdicts:
    """Count the verdicts that were given once the filter was ready."""
    ready = trace.part(trace.is_ready)
    junked = ready.verdicts == "spam"
    return Verdicts(
        _rate(junked[~ready.is_spam]),
        _rate(junked[ready.is_spam]),
        _rate(ready.verdicts == "unsure"),
    )


def reliability(trace: Trace) -> list[Band]:
    """Set the probabilities given once the filter was ready beside how often the mail was spam."""
    ready = trace.part(trace.is_ready)
    places = np.digitize(ready.probabilities, BANDS[1:-1])
    bands = [(edges, ready.part(places == place)) for place, edges in enumerate(pairwise(BANDS))]
    return [
        Band(*edges, float(band.probabilities.mean()), _rate(band.is_spam))
        for edges, band in bands
        if len(band.is_spam)
    ]


def _by_class(trace: Trace) -> tuple[Floats, Floats]:
    return np.sort(trace.scores[trace.is_spam]), np.sort(trace.scores[~trace.is_spam])


def _rate(events: Flags) -> Rate:
    return Rate(int(events.sum()), len(events))
