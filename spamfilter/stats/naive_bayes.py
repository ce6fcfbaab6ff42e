"""Naive Bayes for counts, flags and categories, with additive smoothing by `alpha`."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from . import checks, tables
from .bayes import Counts, smoothed_log_prob
from .checks import Floats, Indices
from .classifier import Classifier, Priors, Widen, check_priors
from .tables import Table


class _Smoothed(Classifier):
    _discrete = True

    def __init__(
        self, alpha: float = 1.0, *, class_prior: Priors = None, fit_prior: bool = True
    ) -> None:
        self.alpha, self.class_prior, self.fit_prior = alpha, class_prior, fit_prior
        self._check_settings()

    def _check_settings(self) -> None:
        self._alpha = float(checks.non_negative(self.alpha, "alpha", ndim=0))
        check_priors(*self._given_priors())
        if not isinstance(self.fit_prior, bool | np.bool_):
            raise ValueError(f"fit_prior must be True or False, not {self.fit_prior!r}")

    def _given_priors(self) -> tuple[str, Priors]:
        return "class_prior", self.class_prior

    def _default_priors(self) -> Floats:
        if self.fit_prior:
            return super()._default_priors()
        return np.full(len(self.classes_), 1 / len(self.classes_))


class _Terms:
    """A multinomial's log-likelihood, x @ slope + intercept, prepared at the first prediction."""

    def __init__(self, log_prob: Floats) -> None:
        self._log_prob = log_prob

    def log_likelihood(self, rows: Table) -> Floats:
        (slope, intercept), zeros = self._affine
        log_likelihood = _product(rows, slope)
        log_likelihood += intercept
        if zeros is not None:
            slope, intercept = zeros
            log_likelihood[_product(rows, slope) + intercept > 0] = -np.inf
        return log_likelihood

    def _per_absence(self) -> Floats:
        return np.zeros((len(self._log_prob), 1))

    @cached_property
    def _affine(self) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats] | None]:
        """sum(x * per_unit + (1 - x) * per_absence): its finite part, and its count of ln 0."""
        per_unit, per_absence = self._log_prob, self._per_absence()
        if min(per_unit.min(), per_absence.min()) > -np.inf:
            return _affine(per_unit, per_absence), None
        # 0 * ln 0 must be 0, not NaN, so factors of zero are counted apart from the rest.
        zero_unit, zero_absence = np.isinf(per_unit), np.isinf(per_absence)
        return (
            _affine(np.where(zero_unit, 0.0, per_unit), np.where(zero_absence, 0.0, per_absence)),
            _affine(1.0 * zero_unit, 1.0 * zero_absence),
        )


class _BernoulliTerms(_Terms):
    """The same, where an absent feature is evidence too."""

    def __init__(self, log_prob: Floats, count: Floats, total: Floats, alpha: float) -> None:
        super().__init__(log_prob)
        self._count, self._total, self._alpha = count, total, alpha

    def _per_absence(self) -> Floats:
        return _log_prob(np.maximum(self._total - self._count, 0), self._total, 2, self._alpha)


class _Linear(_Smoothed):
    """A model whose log-likelihood is linear in the row: one matrix product for all classes."""

    feature_count_: Floats
    feature_log_prob_: Floats
    _terms: _Terms

    _input: ClassVar = {"sparse": True}

    def _reset(self, features: int) -> None:
        self.feature_count_ = np.zeros((0, features))

    def _count(self, rows: Table, labels: Indices, weights: Floats | None, widen: Widen) -> None:
        self.feature_count_ = widen(self.feature_count_)
        if tables.is_sparse(rows):
            # Each stored value is added to the cell of its row's class and its own column.
            lengths, counts = np.diff(rows.indptr), self.feature_count_
            cells = (labels * rows.shape[1]).repeat(lengths)
            cells += rows.indices
            values = rows.data if weights is None else rows.data * weights.repeat(lengths)
            counts += np.bincount(cells, values, counts.size).reshape(counts.shape)
            return
        classes = np.arange(len(self.classes_))[:, None]
        for block in self._blocks(rows):
            times = 1.0 if weights is None else weights[block]
            values = rows[block].astype(np.float64, copy=False)
            self.feature_count_ += ((labels[block] == classes) * times) @ values

    def _blocks(self, rows: Table) -> Iterator[slice]:
        if tables.is_sparse(rows):
            return iter([slice(0, rows.shape[0])])  # cutting it up would cost more than it saves
        return tables.blocks(len(rows), 2 * (len(self.classes_) + self.n_features_in_))

    def _log_likelihood(self, rows: Table) -> Floats:
        return self._terms.log_likelihood(rows)


class MultinomialNB(_Linear):
    """Naive Bayes for counts, such as how often each word occurs. X may be sparse."""

    _input: ClassVar = {"sparse": True, "positive_only": True}

    def _values(self, rows: Table) -> Table:
        rows = _finite(rows)
        values = rows.data if tables.is_sparse(rows) else rows
        if values.size and values.min() < 0:
            raise ValueError(f"Negative values in data: X holds {values.min():g}, not a count")
        return rows

    def _learn(self, rows: Table, labels: Indices, weights: Floats | None, widen: Widen) -> None:
        self._count(rows, labels, weights, widen)
        total = self.feature_count_.sum(axis=1, keepdims=True)
        self.feature_log_prob_ = _log_prob(
            self.feature_count_, total, self.n_features_in_, self._alpha
        )
        self._terms = _Terms(self.feature_log_prob_)


class BernoulliNB(_Linear):
    """Naive Bayes for features that are present (above 0) or absent. X may be sparse."""

    def _values(self, rows: Table) -> Table:
        rows = _finite(rows)
        if not tables.is_sparse(rows):
            return (rows > 0).astype(np.float64)
        if not rows.has_canonical_format:
            rows = rows + type(rows)(rows.shape)  # sums a cell's repeated entries, with no sort
        flags = (rows.data > 0).astype(np.float64)
        return type(rows)((flags, rows.indices, rows.indptr), shape=rows.shape)

    def _learn(self, rows: Table, labels: Indices, weights: Floats | None, widen: Widen) -> None:
        self._count(rows, labels, weights, widen)
        total = self.class_count_[:, None]
        self.feature_log_prob_ = _log_prob(self.feature_count_, total, 2, self._alpha)
        self._terms = _BernoulliTerms(
            self.feature_log_prob_, self.feature_count_, total, self._alpha
        )


class CategoricalNB(_Smoothed):
    """Naive Bayes for categories: strings or numbers. One never learned gives no evidence.

    It smooths over the categories that occur, so it equals scikit-learn's after `OrdinalEncoder`.
    """

    # Each (feature, category) has a slot in one table of counts. Slot 0 is for the unseen.

    _input: ClassVar = {"categorical": True, "string": True}

    @property
    def categories_(self) -> list[list[Hashable]]:
        """Each feature's categories."""
        return [list(slot_of) for slot_of in self._slot_of]

    def _table(self, X: Table, name: str) -> Table:
        # As objects, the numbers in a list that also holds strings stay numbers.
        return tables.table(X if hasattr(X, "shape") else np.array(X, dtype=object), name)

    def _values(self, rows: Table) -> Table:
        if rows.dtype.kind != "O":
            tables.require_present(rows, "X")
            return rows
        try:
            distinct = set(rows.ravel(order="K").tolist())
        except TypeError as error:
            raise ValueError(f"X must hold strings or numbers: {error}") from None
        tables.require_present(np.fromiter(distinct, dtype=object), "X")
        return rows

    def _reset(self, features: int) -> None:
        self._slot_of: list[dict[Hashable, int]] = [{} for _ in range(features)]
        self._feature_of = [0]
        self._counts: Floats = np.zeros((0, 1))

    def _learn(self, rows: Table, labels: Indices, weights: Floats | None, widen: Widen) -> None:
        slots = np.empty(rows.shape[::-1], dtype=np.intp)
        for feature, (values, codes) in enumerate(_columns(rows)):
            slot_of = self._slot_of[feature]
            for value in dict.fromkeys(values):
                if value not in slot_of:
                    slot_of[value] = len(self._feature_of)
                    self._feature_of.append(feature)
            slots[feature] = _look_up(slot_of, values, codes)

        classes, width = len(self.classes_), len(self._feature_of)
        slots += labels * width
        times = None if weights is None else np.tile(weights, len(slots))
        counts = np.bincount(slots.ravel(), times, classes * width).astype(np.float64)
        earlier, self._counts = widen(self._counts), counts.reshape(classes, width)
        self._counts[:, : earlier.shape[1]] += earlier

        outcomes = np.array([len(slot_of) for slot_of in self._slot_of])[self._feature_of]
        log_prob = _log_prob(self._counts, self.class_count_[:, None], outcomes, self._alpha)
        log_prob[:, 0] = 0
        self._slot_log_prob = log_prob.T.copy()
        self._slot_of_code = _code_table(self._slot_of)

    def _log_likelihood(self, rows: Table) -> Floats:
        log_probs = self._slot_log_prob.take(self._slots(rows), axis=0)
        return np.ascontiguousarray(log_probs.sum(axis=0).T)

    def _slots(self, rows: Table) -> Indices:
        """The slot of each value, laid out (feature, row)."""
        table = self._slot_of_code
        if rows.dtype.kind in "biuf" and rows.min() >= 0 and rows.max() < table.shape[1]:
            codes: Indices = rows.T.astype(np.intp, order="C")
            if rows.dtype.kind != "f" or (codes == rows.T).all():
                codes += np.arange(0, table.size, table.shape[1])[:, None]
                return table.take(codes)
        columns = zip(self._slot_of, _columns(rows), strict=True)
        return np.array([_look_up(slot_of, *column) for slot_of, column in columns])


def _log_prob(count: Floats, total: Floats, outcomes: Counts, alpha: float) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        log_prob = smoothed_log_prob(count, total, outcomes, alpha)
    # With alpha = 0 an unseen outcome has probability 0, even where that is 0 of 0.
    return log_prob if alpha else np.fmax(log_prob, -np.inf)


def _finite(rows: Table) -> Table:
    """The rows as numbers. Whole ones need no check, and stay as they are."""
    if rows.dtype.kind in "biu":
        return rows
    if tables.is_sparse(rows):
        checks.finite(rows.data, "X")
        return rows
    return checks.finite(rows, "X")


def _product(rows: Table, slope: Floats) -> Floats:
    """rows @ slope, laid out (class, row)."""
    if not tables.is_sparse(rows):
        product: Floats = slope.T @ rows.astype(np.float64, copy=False).T
        return product
    if slope.shape[1] == 2 and rows.dtype == np.float64:
        # SciPy's product with one vector is so much the quicker that two beat one with a matrix.
        return np.array([rows @ column for column in slope.T])
    return np.ascontiguousarray((rows @ slope).T)


def _affine(per_unit: Floats, per_absence: Floats) -> tuple[Floats, Floats]:
    # x * u + (1 - x) * a = x * (u - a) + a
    return (per_unit - per_absence).T.copy(), per_absence.sum(axis=1, keepdims=True)


def _code_table(slot_of: list[dict[Hashable, int]]) -> Indices:
    """The slots of the categories 0, 1, 2...: such codes then need no dictionary."""
    codes = range(min(max(map(len, slot_of)) + 1, 256))
    return np.array([[slots.get(code, 0) for code in codes] for slots in slot_of])


def _columns(rows: Table) -> Iterator[tuple[list[Any], Indices | None]]:
    """Each column as a list. A long numeric one is its distinct values and indices into them."""
    if rows.dtype.kind in "biuf" and len(rows) >= 200:
        encoded = (tables.encode(np.ascontiguousarray(column)) for column in rows.T)
        return ((distinct.tolist(), codes) for distinct, codes in encoded)
    return ((column.tolist(), None) for column in rows.T)


def _look_up(
    slot_of: dict[Hashable, int], values: list[Any], codes: Indices | None
) -> list[int] | Indices:
    slots = [slot_of.get(value, 0) for value in values]
    return slots if codes is None else np.array(slots).take(codes)
