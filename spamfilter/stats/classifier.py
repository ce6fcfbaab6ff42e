"""What the classifiers share: labels, class priors, and Bayes' rule over rows.

A subclass keeps sufficient statistics with one row a class, so learning in pieces equals
learning at once. Likelihoods are laid out (class, row), which makes sums over classes quick.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import checks, tables
from .bayes import log, log_sum_exp, normalise
from .checks import Floats, Indices
from .estimator import Estimator
from .tables import Table

Labels = NDArray[Any]
Widen = Callable[[Floats], Floats]
# A probability for each class, in the order of `classes_` or by label.
Priors = ArrayLike | Mapping[Any, float] | None

# More fractional labels than this, most of them on one row only, are a regression's targets.
_MOST_FRACTIONAL_LABELS = 20


class Classifier(Estimator, ABC):
    """A generative classifier. Unless given, its priors are the classes' shares of the rows.

    Priors given by label may name classes that have yet to appear. More than 20 labels that are
    fractional and mostly distinct are refused, as they look like a regression's targets.
    """

    classes_: Labels
    class_count_: Floats
    class_prior_: Floats

    _kind = "classifier"

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the rows of X and their labels y, forgetting any earlier ones."""
        return self._fit(X, y, None, sample_weight, afresh=True)

    def partial_fit(
        self,
        X: Table,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from more rows. A class may first appear at any time, or be named in `classes`."""
        return self._fit(X, y, classes, sample_weight, afresh=not self._fitted)

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy: the share of the rows whose likeliest class is their label."""
        predicted = self.predict(X)
        if not len(predicted):
            raise ValueError("X has no rows to score")
        labels = _labels(checks.targets(y, len(predicted)), "y")
        _require_alike(predicted, labels)
        weights = checks.weights(sample_weight, len(labels))
        return float(np.average(predicted == labels, weights=weights))

    def predict(self, X: Table) -> Labels:
        """The likeliest class of each row."""
        rows = self._rows(X)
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

    @abstractmethod
    def _check_settings(self) -> None:
        """Refuse a bad argument of the constructor."""

    @abstractmethod
    def _given_priors(self) -> tuple[str, Priors]:
        """The name and value of the argument that sets the priors."""

    def _default_priors(self) -> Floats:
        return self.class_count_ / float(self.class_count_.sum())

    def _values(self, rows: Table) -> Table:
        """The rows as the model reads them, refusing any value that it cannot."""
        return checks.finite(rows, "X")

    @abstractmethod
    def _reset(self, features: int) -> None:
        """Start the statistics with no classes."""

    @abstractmethod
    def _learn(self, rows: Table, labels: Indices, weights: Floats | None, widen: Widen) -> None:
        """Add rows that `class_count_` already counts. `widen` makes room for new classes."""

    @abstractmethod
    def _log_likelihood(self, rows: Table) -> Floats:
        """ln p(row | class), in a new array laid out (class, row)."""

    def _fit(
        self,
        X: Table,
        y: ArrayLike,
        declared: ArrayLike | None,
        sample_weight: ArrayLike | None,
        *,
        afresh: bool,
    ) -> Self:
        self._check_settings()
        rows = self._values(self._rows(X, afresh=afresh))
        labels = _labels(checks.targets(y, rows.shape[0]), "y")
        weights = checks.weights(sample_weight, len(labels), need_some=afresh)
        if not len(labels):
            return self
        seen, codes = tables.encode(labels)
        many = len(seen) > max(_MOST_FRACTIONAL_LABELS, len(labels) / 2)
        if many and seen.dtype.kind == "f" and (seen % 1).any():
            raise ValueError("y holds continuous values, not classes: use a regression")
        known = seen[:0] if afresh else self.classes_
        classes = seen if afresh else _union(known, seen)
        if declared is not None:
            classes = _union(classes, _labels(declared, "classes"))
        classes, priors = _with_priors(classes, *self._given_priors())
        codes = classes.searchsorted(seen).take(codes)
        added = np.bincount(codes, weights, minlength=len(classes))
        if afresh and priors is not None and not priors @ added:
            raise ValueError("the priors are zero for every class that has rows")
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            rows, codes, weights = rows[kept], codes[kept], weights[kept]

        # All checks are done: a refused call has changed nothing.
        def widen(statistic: Floats) -> Floats:
            wider = np.zeros((len(classes), *statistic.shape[1:]))
            wider[classes.searchsorted(known)] = statistic
            return wider

        if afresh:
            self._remember_columns(X, rows)
            self.class_count_ = np.zeros(0)
            self._reset(self.n_features_in_)
        self.classes_, self.class_count_ = classes, widen(self.class_count_) + added
        self.class_prior_ = self._default_priors() if priors is None else priors
        self._log_prior = log(self.class_prior_)[:, None]
        self._learn(rows, codes, weights, widen)
        return self

    def _blocks(self, rows: Table) -> Iterator[slice]:
        return tables.blocks(rows.shape[0], len(self.classes_) * self.n_features_in_)

    def _log_joints(self, rows: Table) -> Iterator[tuple[slice, Floats]]:
        for block in self._blocks(rows):
            log_joint = self._log_likelihood(self._values(tables.part(rows, block)))
            log_joint += self._log_prior
            if not log_joint.min() > -np.inf:
                impossible = np.flatnonzero(~(log_joint.max(axis=0) > -np.inf))
                if impossible.size:
                    row = block.start + impossible[0]
                    raise ValueError(f"row {row} of X is impossible under every class")
            yield block, log_joint

    def _by_class(self, X: Table, transform: Callable[[Floats], Floats]) -> Floats:
        rows = self._rows(X)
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
    if labels.dtype.kind in "fc":
        checks.finite(labels, name)
    if labels.dtype.kind == "O":
        tables.require_present(labels, name)
        items = labels.tolist()
        if None in items or len({isinstance(item, str) for item in items}) > 1:
            raise ValueError(f"{name} must be all strings or all numbers")
        return np.array(items)
    return labels


def _require_alike(known: Labels, new: Labels) -> None:
    # NumPy would turn the numbers into strings without a word.
    if (known.dtype.kind in "SUT") != (new.dtype.kind in "SUT"):
        raise ValueError("labels must be all strings or all numbers")


def _union(known: Labels, new: Labels) -> Labels:
    _require_alike(known, new)
    return np.union1d(known, new)


def check_priors(name: str, priors: Priors) -> Floats | None:
    """The given priors' probabilities, in the order given."""
    if priors is None:
        return None
    values = list(priors.values()) if isinstance(priors, Mapping) else priors
    return checks.distribution(values, name, ndim=1)


def _with_priors(classes: Labels, name: str, priors: Priors) -> tuple[Labels, Floats | None]:
    """The classes, with any that the priors add by name, and the given prior of each."""
    # A pandas Series, such as `y.value_counts(normalize=True)`, is ordered by count, not label.
    if hasattr(priors, "to_dict"):
        priors = priors.to_dict()  # type: ignore[union-attr]
    values = check_priors(name, priors)
    if values is None:
        return classes, None
    if isinstance(priors, Mapping):
        named = _labels(np.fromiter(priors, dtype=object), f"the labels in {name}")
        for label in classes.tolist():
            if label not in priors:
                raise ValueError(f"{name} gives no probability for the class {label!r}")
        return _union(classes, named), values[named.argsort()]
    if len(values) != len(classes):
        raise ValueError(
            f"{name} has {len(values)} probabilities, but there are {len(classes)} classes: "
            "give them by label, or name every class in partial_fit's `classes`"
        )
    return classes, values.copy()
