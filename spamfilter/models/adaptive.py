"""The default model: naive Bayes in which a lesson counts as much as it surprises.

A message's score is the sum, over its distinct tokens, of

    ln((spam weight + a) / (ham weight + a)) / sqrt((tokens in the field + 4) * (fields + 1))

so that neither a long field nor many fields can shout the rest down. There is no class prior:
people choose what they train, so the ratio of their lessons says nothing about their mail.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamfilter.models.calibration import CAUTIOUS_SCALE, trust
from spamfilter.models.counts import HAM, SPAM, Counts, Rows, occupied, run_starts
from spamfilter.models.model import Evidence, Features, Floats
from spamfilter.models.snapshot import Snapshot
from spamfilter.stats import logistic, smoothed_log_ratio
from spamfilter.tokens.tokenizer import (
    FIELD_BITS,
    FIELD_MASK,
    KEY_BITS,
    KEY_MASK,
    Integers,
    Tokens,
    cells_of,
    spell_pairs,
    spell_words,
)

UNIT = 1000  # weights are whole thousandths of a message, so that taking one away is exact
SMOOTHING = UNIT / 4
MIN_WEIGHT = 30  # a lesson that surprises less writes nothing, which keeps the pairs few
MAX_WEIGHT = 64 * UNIT
MAX_DOUBT = 0.3
WARM_UP = 10  # scores say nothing until this many of each class have been learned


class Numbered(NamedTuple):
    """Features as learning wants them: a token that recurs has one number in all the messages."""

    keys: Integers  # distinct, sorted
    numbers: NDArray[np.int32]  # places in `keys`
    shares: NDArray[np.float32]
    bounds: Integers


class TrackRecord(NamedTuple):
    """How many lessons a model has had, and how many of them went against a confident score."""

    spam: int = 0
    ham: int = 0
    contradicted: int = 0

    @property
    def doubt(self) -> float:
        """The chance to allow that a label is a slip. Careful teachers make few."""
        return min(MAX_DOUBT, 10 * self.contradicted / (self.spam + self.ham + 100))

    def after(self, is_spam: bool, is_against: bool) -> "TrackRecord":
        """Return this record with one lesson more."""
        return TrackRecord(
            self.spam + is_spam, self.ham + (not is_spam), self.contradicted + is_against
        )


class Learned(NamedTuple):
    """What a run of lessons did."""

    scores: list[float | None]  # each taken before its lesson; None during the warm-up
    weights: list[int]
    change: Counts
    record: TrackRecord


class Adaptive:
    """The default model."""

    reads_words = False

    def features(self, tokens: Tokens) -> Features:
        """Find the distinct tokens of each message, and normalise them by field."""
        tags = np.concatenate((tokens.words, tokens.pairs))
        tags.sort()
        tags = tags.compress(run_starts(tags))
        cells = cells_of(tags)
        sizes = np.bincount(cells, minlength=tokens.messages << FIELD_BITS)
        sizes = sizes.reshape(-1, FIELD_MASK + 1)
        fields = np.add.reduce(sizes > 0, axis=1, keepdims=True)
        shares = (((sizes + 4) * (fields + 1)) ** -0.5).take(cells)
        bounds = tags.searchsorted(np.arange(tokens.messages + 1) << KEY_BITS)
        return Features(tags & KEY_MASK, cells, shares, bounds)

    def evidence(self, features: Features, snapshot: Snapshot) -> Evidence:
        values = _log_ratios(snapshot.rows(features.keys)) * features.shares
        values *= scale_of(snapshot)
        return Evidence(features, values, {})

    def spell(self, tokens: Tokens) -> list[tuple[int, str]]:
        keys = np.concatenate((tokens.words, tokens.pairs)) & KEY_MASK
        texts = spell_words(tokens.words, tokens.spellings) + spell_pairs(tokens)
        return list(zip(keys.tolist(), texts, strict=True))


def scale_of(snapshot: Snapshot) -> float:
    """Return what scores are multiplied by to give log-odds."""
    return snapshot.scale or CAUTIOUS_SCALE


def numbered(found: Features) -> Numbered:
    """Number the tokens. This is the part of learning that can run in parallel."""
    keys, numbers = np.unique(found.keys, return_inverse=True)
    return Numbered(keys, numbers.astype(np.int32), found.shares.astype(np.float32), found.bounds)


def learn(
    lessons: Numbered,
    known: Rows,
    is_spam: Sequence[bool],
    is_correction: Sequence[bool],
    record: TrackRecord,
    min_weight: int = MIN_WEIGHT,
) -> Learned:
    """Learn messages one after another, starting from the `known` weights of `lessons.keys`.

    A lesson weighs its surprise. If its message still scores wrong, the weight doubles: up to
    one message's worth, or for a correction until it scores clearly right.
    """
    rows = known.copy()
    ratios = _log_ratios(rows)
    numbers, bounds = lessons.numbers.astype(np.int64), lessons.bounds.tolist()
    all_shares = lessons.shares.astype(np.float64)
    scores, weights = [], []
    for start, end, spam, corrects in zip(bounds, bounds[1:], is_spam, is_correction, strict=False):
        tokens, shares = numbers[start:end], all_shares[start:end]
        sign, column = (1, rows[:, SPAM]) if spam else (-1, rows[:, HAM])
        score = float(shares.dot(ratios.take(tokens)))
        goal, most = (1, MAX_WEIGHT) if corrects else (0, UNIT)
        weight, step = 0, _surprise(sign * score, 0 if corrects else record.doubt)
        while step >= min_weight:
            weight += step
            column[tokens] += step
            ratios[tokens] = now = _log_ratios(rows.take(tokens, axis=0))
            step = 0 if sign * shares.dot(now) > goal else min(weight, most - weight)
        scores.append(score if min(record.spam, record.ham) >= WARM_UP else None)
        weights.append(weight)
        record = record.after(spam, is_contradicted(scores[-1], spam, corrects))
    return Learned(scores, weights, _table(lessons.keys, rows - known), record)


def is_contradicted(score: float | None, is_spam: bool, is_correction: bool) -> bool:
    """Whether a label went against a confident score, without its teacher saying that it would."""
    return score is not None and not is_correction and (-score if is_spam else score) > 1


def weigh(lessons: Numbered, is_spam: Sequence[bool], weights: Sequence[int]) -> Counts:
    """Return the change that these lessons made, when their weights are already known."""
    sizes = np.diff(lessons.bounds)
    cells = 2 * lessons.numbers + np.where(is_spam, SPAM, HAM).repeat(sizes)
    sums = np.bincount(cells, np.repeat(weights, sizes), minlength=2 * len(lessons.keys))
    return _table(lessons.keys, sums.astype(np.int32).reshape(-1, 2))


def _surprise(margin: float, doubt: float) -> int:
    """Return 1 - P(the label), times the chance that the label is no slip."""
    expected = logistic(margin)
    weight = round(UNIT * (1 - expected) * (trust(expected, doubt) if doubt else 1))
    return weight if margin > 0 else max(weight, MIN_WEIGHT)


def _log_ratios(rows: Rows) -> Floats:
    return smoothed_log_ratio(rows[:, SPAM], rows[:, HAM], SMOOTHING)


def _table(keys: Integers, rows: Rows) -> Counts:
    kept = occupied(rows)
    return Counts(keys.take(kept), rows.take(kept, axis=0))
