"""What a lesson weighs: its surprise given all the other lessons, if its label is to be believed.

With counts, holding a lesson out is a subtraction. So each lesson in turn is scored without its
own weight, and that weight moves a step towards

    full * (1 - P(its label)) * P(the label is no slip)

A lesson that all the others contradict comes to weigh almost nothing, while several that agree
support each other.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamfilter.models.adaptive import UNIT, log_ratios
from spamfilter.models.calibration import BALANCED
from spamfilter.models.counts import HAM, SPAM, Counts, Rows, occupied, run_starts
from spamfilter.models.model import Features
from spamfilter.tokens.tokenizer import Integers, messages_of

FULL_WEIGHT = 2 * UNIT
MIN_WEIGHT = 30  # a smaller weight, or a smaller change to one, is not worth writing
FIRST_STEP, LATER_STEP = 0.25, 0.5
SWEEPS = 3  # after the first pass, over the lessons that have any weight


class Aim(NamedTuple):
    """All that settling needs to know of a lesson."""

    is_spam: bool
    full: float  # its weight if it were a complete surprise, and certainly true
    doubt: float  # the odds that its label is a slip
    most: float = math.inf  # its author's allowance, in a shared model


class Numbered(NamedTuple):
    """Some lessons' features, in which a token that recurs has one number in all of them."""

    keys: Integers  # distinct, sorted
    numbers: NDArray[np.int32]  # places in `keys`
    shares: NDArray[np.float32]
    bounds: Integers  # lesson i has the tokens from bounds[i] up to bounds[i + 1]

    @classmethod
    def of(cls, features: Features) -> "Numbered":
        """Number the tokens. This is the part of learning that can run in parallel."""
        is_first = run_starts(features.keys)
        by_lesson = messages_of(features.tags).argsort(kind="stable")  # of bytes, so one pass
        return cls(
            features.keys.compress(is_first),
            (is_first.cumsum(dtype=np.int32) - 1).take(by_lesson),
            features.shares.astype(np.float32).take(by_lesson),
            np.concatenate(([0], features.sizes.sum(axis=1).cumsum())),
        )

    @classmethod
    def joined(cls, parts: Sequence["Numbered"]) -> "Numbered":
        """Put several runs of lessons end to end."""
        keys = np.concatenate([part.keys for part in parts])
        order = keys.argsort(kind="stable")  # quick on runs that are already sorted
        is_first = run_starts(keys := keys.take(order))
        renumbered = np.empty(len(keys), np.int32)
        renumbered[order] = is_first.cumsum() - 1
        tables = np.split(renumbered, np.cumsum([len(part.keys) for part in parts[:-1]], dtype=int))
        return cls(
            keys.compress(is_first),
            np.concatenate([t.take(part.numbers) for t, part in zip(tables, parts, strict=True)]),
            np.concatenate([part.shares for part in parts]),
            np.concatenate([[0], *(np.diff(part.bounds) for part in parts)]).cumsum(),
        )

    def only(self, chosen: NDArray[np.bool_]) -> "Numbered":
        """Return the lessons that are chosen, and their tokens alone."""
        sizes = np.diff(self.bounds)
        numbers = self.numbers.compress(kept := chosen.repeat(sizes))
        is_used = np.zeros(len(self.keys), np.bool_)
        is_used[numbers] = True
        renumbered = (is_used.cumsum(dtype=np.int32) - 1).take(numbers)
        bounds = np.concatenate(([0], sizes.compress(chosen).cumsum()))
        return Numbered(self.keys.compress(is_used), renumbered, self.shares.compress(kept), bounds)

    def weighed(self, is_spam: Sequence[bool], weights: Sequence[int]) -> Counts:
        """Return what these lessons add to the counts, with these weights."""
        sizes = np.diff(self.bounds)
        cells = 2 * self.numbers + np.where(is_spam, SPAM, HAM).repeat(sizes)
        sums = np.bincount(cells, np.repeat(weights, sizes), minlength=2 * len(self.keys))
        return self.counts(sums.astype(np.int32).reshape(-1, 2))

    def counts(self, rows: Rows) -> Counts:
        """Return a row for each of `keys` as a table."""
        kept = occupied(rows)
        return Counts(self.keys.take(kept), rows.take(kept, axis=0))


def aim(is_spam: bool, inferred: bool, correction: bool, spam: int, ham: int) -> Aim:
    """Return a lesson's aim, in a model that has so many lessons of each class."""
    own, other = (spam, ham) if is_spam else (ham, spam)
    rarity = max(1, (other + 10) / (own + 10))
    full = FULL_WEIGHT * rarity ** (1 / 3)
    doubt = 0.8 if inferred else 0.3 if is_spam else 0.03 if correction else 0.25
    rarer = min(spam, ham)  # a model that hardly knows one class cannot contradict anyone
    doubt *= rarer / (rarer + 30)
    odds = doubt / (1 - doubt)
    if not (is_spam or inferred or correction):
        # While good mail is scarce, an odd piece of it is more likely a new kind than a slip. And
        # it must hold its own against the spam that users go on reporting.
        odds *= ham / (ham + 400)
        full = max(full, FULL_WEIGHT * min(rarity, BALANCED))
    if correction and is_spam:  # the more good mail there is, the more of it can slip into Junk
        odds *= math.sqrt(rarity)
    elif correction:  # a rescue, and to lose more such mail would be the worst error
        full *= 4
    return Aim(is_spam, full, odds)


def allowance(is_spam: bool, log_odds: Sequence[float]) -> int:
    """Return the most that a user's lesson may weigh in a shared model.

    `log_odds` are those of the user's newest lessons of this class. Missed spam mostly leaned to
    spam already, while good mail that is junked does not. So each lesson that the others contradict
    halves the allowance, unless one that they do not makes up for it. Every rescue is contradicted,
    so there it takes four.
    """
    against = sum(1 if (each < -1 if is_spam else each > 1) else -1 for each in log_odds)
    most = UNIT * 0.5 ** (max(against, 0) / (1 if is_spam else 4))
    return int(most) if most >= MIN_WEIGHT else 0


def settle(
    lessons: Numbered, rows: Rows, aims: Sequence[Aim], weights: Sequence[int], step: float
) -> tuple[list[int], list[float]]:
    """Step each lesson in turn, and return the new weights and the held-out scores.

    `rows` has the model's weights for `lessons.keys`, and is changed in place.
    """
    ratios, bounds = log_ratios(rows), lessons.bounds.tolist()
    numbers, shares = lessons.numbers.astype(np.int64), lessons.shares.astype(np.float64)
    settled, scores = [], []
    for start, end, lesson, weight in zip(bounds, bounds[1:], aims, weights, strict=False):
        tokens, column = numbers[start:end], SPAM if lesson.is_spam else HAM
        if weight:
            others = rows.take(tokens, axis=0)
            others[:, column] -= weight
        score = float(shares[start:end].dot(log_ratios(others) if weight else ratios.take(tokens)))
        if (moved := _next_weight(weight, score, lesson, step)) != weight:
            rows[:, column][tokens] += moved - weight
            ratios[tokens] = log_ratios(rows.take(tokens, axis=0))
        settled.append(moved)
        scores.append(score)
    return settled, scores


def _next_weight(weight: int, held_out: float, lesson: Aim, step: float) -> int:
    margin = held_out if lesson.is_spam else -held_out
    expected = 1 / (1 + math.exp(-min(max(margin, -30), 30)))
    goal = lesson.full * (1 - expected) * expected / (expected + lesson.doubt * (1 - expected))
    if margin < 0:  # a foothold, so that lessons which agree can find each other
        goal = max(goal, MIN_WEIGHT)
    moved = round(weight + step * (goal - weight))
    if max(goal, moved) < MIN_WEIGHT:
        return 0
    return int(min(weight if weight and abs(moved - weight) < MIN_WEIGHT else moved, lesson.most))
