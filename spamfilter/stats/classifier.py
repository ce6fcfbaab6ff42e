"""What the classifiers share: labels, class priors, and Bayes' rule over rows.

A subclass keeps sufficient statistics with one row a class, so learning in pieces equals
learning at once. Likelihoods are laid out (class, row), which makes sums over classes quick.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import checks, tables
from .checks import Floats
from .logspace import log, log_sum_exp, normalise
from .tables import Table

Labels = NDArray[Any]
Indices = NDArray[np.intp]
Widen = Callable[[Floats], Floats]


class Classifier(ABC):
    """A generative classifier, whose class priors are the classes' shares of the rows learned."""

    classes_: Labels
    class_count_: Floats
    n_features_in_: int

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Learn from the rows of X and their labels y, forgetting any earlier ones."""
        return self._fit(X, y, None, afresh=True)

    def partial_fit(self, X: Table, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from more rows. A class may first appear at any time, or be named in `classes`."""
        return self._fit(X, y, classes, afresh=not hasattr(self, "classes_"))

    def predict(self, X: Table) -> Labels:
        """The likeliest class of each row."""
        rows = self._rows_to_predict(X)
        best = np.empty(rows.shape[0], dtype=np.intp)
        for block, log_joint in self._log_joints(rows):
            best[block] = _likeliest(log_joint)
        return self.classes_.take(best)

    def predict_proba(self, X: Table) -> Floats:
        """P(class | row), with a column for each of `classes_`."""
        return self._by_class(X, lambda log_joint: normalise(log_joint, axis=0))

    def predict_log_proba(self, X: Table) -> Floats:
        """ln P(class | row), which stays finite where the probability would underflow."""
        return self._by_class(X, lambda log_joint: log_joint - log_sum_exp(log_joint, axis=0))

    def predict_joint_log_proba(self, X: Table) -> Floats:
        """The discriminants, ln P(class) + ln p(row | class)."""
        return self._by_class(X, lambda log_joint: log_joint)

    def _table(self, X: Table, features: int | None) -> Table:
        return tables.table(X, features)

    def _values(self, rows: Table) -> Table:
        """The rows as the model reads them, refusing any value that it cannot."""
        return checks.finite(rows, "X")

    @abstractmethod
    def _reset(self, features: int) -> None:
        """Start the statistics with no classes."""

    @abstractmethod
    def _learn(self, rows: Table, labels: Indices, widen: Widen) -> None:
        """Add rows that `class_count_` already counts. `widen` makes room for new classes."""

    @abstractmethod
    def _log_likelihood(self, rows: Table) -> Floats:
        """ln p(row | class), in a new array laid out (class, row)."""

    def _fit(self, X: Table, y: ArrayLike, declared: ArrayLike | None, *, afresh: bool) -> Self:
        rows = self._values(self._table(X, None if afresh else self.n_features_in_))
        labels = _labels(y, "y")
        if len(labels) != rows.shape[0]:
            raise ValueError(f"X has {rows.shape[0]} rows, but y has {len(labels)} labels")
        if not len(labels):
            if afresh:
                raise ValueError("X has no rows to learn from")
            return self
        seen, codes = tables.encode(labels)
        known = seen[:0] if afresh else self.classes_
        classes = seen if afresh else _union(known, seen)
        if declared is not None:
            classes = _union(classes, _labels(declared, "classes"))

        # All checks are done: a refused call has changed nothing.
        def widen(statistic: Floats) -> Floats:
            wider = np.zeros((len(classes), *statistic.shape[1:]))
            wider[classes.searchsorted(known)] = statistic
            return wider

        if afresh:
            self.n_features_in_, self.class_count_ = rows.shape[1], np.zeros(0)
            self._reset(self.n_features_in_)
        codes = classes.searchsorted(seen).take(codes)
        self.classes_ = classes
        self.class_count_ = widen(self.class_count_) + np.bincount(codes, minlength=len(classes))
        self._log_prior = log(self.class_count_ / self.class_count_.sum())[:, None]
        self._learn(rows, codes, widen)
        return self

    def _rows_to_predict(self, X: Table) -> Table:
        if not hasattr(self, "classes_"):
            raise ValueError(f"this {type(self).__name__} has learned nothing: call fit first")
        return self._table(X, self.n_features_in_)

    def _log_joints(self, rows: Table) -> Iterator[tuple[slice, Floats]]:
        for block in tables.blocks(rows.shape[0], len(self.classes_) * self.n_features_in_):
            log_joint = self._log_likelihood(self._values(rows[block]))
            log_joint += self._log_prior
            if not log_joint.min() > -np.inf:
                impossible = np.flatnonzero(~(log_joint.max(axis=0) > -np.inf))
                if impossible.size:
                    row = block.start + impossible[0]
                    raise ValueError(f"row {row} of X is impossible under every class")
            yield block, log_joint

    def _by_class(self, X: Table, transform: Callable[[Floats], Floats]) -> Floats:
        rows = self._rows_to_predict(X)
        result = np.empty((rows.shape[0], len(self.classes_)))
        for block, log_joint in self._log_joints(rows):
            result[block] = transform(log_joint).T
        return result


def _likeliest(log_joint: Floats) -> Indices:
    """argmax over the classes, the first on a tie."""
    classes, rows = log_joint.shape
    if rows < 1000:
        return np.asarray(log_joint.argmax(axis=0))
    # NumPy's argmax visits each column in turn, while max sweeps whole rows at once.
    countdown = np.arange(classes, 0, -1, dtype=np.int32)[:, None]
    best: Indices = classes - ((log_joint == log_joint.max(axis=0)) * countdown).max(axis=0)
    return best


def _labels(values: ArrayLike, name: str) -> Labels:
    labels = np.asarray(values)
    if labels.ndim != 1:
        raise ValueError(f"{name} must be 1-dimensional, but has shape {labels.shape}")
    if labels.dtype.kind in "fO" and (labels != labels).any():
        raise ValueError(f"{name} contains NaN")
    if labels.dtype.kind == "O":
        items = labels.tolist()
        if None in items or len({isinstance(item, str) for item in items}) > 1:
            raise ValueError(f"{name} must be all strings or all numbers")
        return np.array(items)
    return labels


def _union(known: Labels, new: Labels) -> Labels:
    # NumPy would turn the numbers into strings without a word.
    if (known.dtype.kind in "SUT") != (new.dtype.kind in "SUT"):
        raise ValueError("labels must be all strings or all numbers")
    return np.union1d(known, new)
