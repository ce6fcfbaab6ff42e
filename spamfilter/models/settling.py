"""What a lesson weighs: its surprise given all the other lessons, if its label is to be believed.

With counts, holding a lesson out is a subtraction. So each lesson in turn is scored without its
own weight, and that weight moves a step towards

    full * (1 - P(its label)) * P(the label is no slip)

A lesson that all the others contradict comes to weigh almost nothing, while several that agree
support each other.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from spamfilter.models import tuning
from spamfilter.models.adaptive import log_ratios, priors
from spamfilter.models.counts import HAM, SPAM, Counts, Rows, occupied, run_starts
from spamfilter.models.model import Features, Floats
from spamfilter.tokens.tokenizer import Integers, messages_of

Item = TypeVar("Item")


class Aim(NamedTuple):
    """All that settling needs to know of a lesson."""

    is_spam: bool
    full: float  # its weight if it were a complete surprise, and certainly true
    doubt: float  # the odds that its label is a slip
    most: float = math.inf  # a cap on one user's lesson, in a shared model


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

    def priors(self) -> Floats:
        """Return what each lesson's signs add to its score."""
        added = np.zeros(len(self.bounds) - 1)
        for numbers, prior in priors(self.keys):
            places = np.flatnonzero(self.numbers == numbers.start)
            added[self.bounds.searchsorted(places, "right") - 1] = prior
        return added

    def counts(self, rows: Rows) -> Counts:
        """Return a row for each of `keys` as a table."""
        kept = occupied(rows)
        return Counts(self.keys.take(kept), rows.take(kept, axis=0))


def aim(is_spam: bool, inferred: bool, correction: bool, spam: int, ham: int) -> Aim:
    """Return a lesson's aim, in a model that has so many lessons of each class."""
    kind = "inferred" if inferred else "spam" if is_spam else "rescue" if correction else "ham"
    doubt = tuning.SLIP_CHANCE[kind] / (1 - tuning.SLIP_CHANCE[kind])
    if is_spam:
        ham_per_spam = max(ham / max(spam, 1), 1)
        if correction:  # the more good mail there is, the more of it can slip into Junk
            doubt *= math.sqrt(ham_per_spam)
        return Aim(is_spam, tuning.FULL_WEIGHT * ham_per_spam**tuning.SCARCE_SPAM_POWER, doubt)
    if kind == "ham":  # while there is little, an odd piece is more likely a new kind than a slip
        doubt *= ham / (ham + tuning.HALF_DOUBTED_HAM)
    # It must hold its own against the spam that people go on reporting.
    spam_per_ham = spam / max(ham, 1)
    full = tuning.FULL_WEIGHT * min(max(spam_per_ham, 1), tuning.MAX_SCARCE_HAM)
    if kind == "rescue":
        full *= max(tuning.RESCUE_WEIGHT * min(spam_per_ham, 1), 1)
    return Aim(is_spam, full, doubt)


def mixed(spam: Sequence[Item], ham: Sequence[Item]) -> list[Item]:
    """Spread each class evenly through the other, keeping the order within it."""
    places = [(place + 0.5) / len(group) for group in (spam, ham) for place in range(len(group))]
    both = [*spam, *ham]
    return [both[index] for index in sorted(range(len(both)), key=places.__getitem__)]


def settle(
    lessons: Numbered, rows: Rows, aims: Sequence[Aim], weights: Sequence[int], step: float
) -> tuple[list[int], list[float]]:
    """Step each lesson in turn, and return the new weights and the held-out scores.

    `rows` has the model's weights for `lessons.keys`, and is changed in place. The signs' priors
    are in the scores, but have no say in the weights: the words must learn to stand without them.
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
    return settled, (lessons.priors() + scores).tolist()


def _next_weight(weight: int, held_out: float, lesson: Aim, step: float) -> int:
    margin = held_out if lesson.is_spam else -held_out
    expected = 1 / (1 + math.exp(-min(max(margin, -30), 30)))
    goal = lesson.full * (1 - expected) * expected / (expected + lesson.doubt * (1 - expected))
    moved = round(weight + step * (goal - weight))
    if max(goal, moved) < tuning.MIN_WEIGHT:
        return 0
    if weight and abs(moved - weight) < tuning.MIN_WEIGHT:
        moved = weight
    return int(min(moved, lesson.most))
