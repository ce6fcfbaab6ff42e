"""Classifiers whose classes are normal distributions."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np

from . import tables
from .checks import Floats, Indices
from .classifier import Classifier, Priors, Widen, check_priors
from .multivariate import Gaussians, centre, feature_scale

# Added to naive Bayes's variances, as a share of the largest, so that none is zero.
_VARIANCE_SMOOTHING = 1e-9


class _Moments(Classifier):
    """Keeps each class's mean, and its scatter: the summed products of deviations from it."""

    means_: Floats

    def __init__(self, *, priors: Priors = None) -> None:
        self.priors = priors
        self._check_settings()

    def _check_settings(self) -> None:
        check_priors(*self._given_priors())

    def _given_priors(self) -> tuple[str, Priors]:
        return "priors", self.priors

    @staticmethod
    @abstractmethod
    def _scatter_of(deviations: Floats) -> Floats: ...

    def _reset(self, features: int) -> None:
        self.means_ = np.zeros((0, features))
        self._counts: Floats = np.zeros(0)
        self._scatter = np.zeros((0, *self._scatter_of(self.means_).shape))

    def _add_moments(
        self, rows: Floats, labels: Indices, weights: Floats | None, widen: Widen
    ) -> None:
        self.means_, self._scatter = widen(self.means_), widen(self._scatter)
        self._counts = counts = widen(self._counts)
        # A class with no rows has no density, whatever its prior.
        self._log_prior[self.class_count_ == 0] = -np.inf
        for block in tables.blocks(len(rows), rows.shape[1] // len(counts) + 1):
            order = labels[block].astype(np.min_scalar_type(len(counts))).argsort(kind="stable")
            sizes = np.bincount(labels[block])
            ends = sizes.cumsum()
            for label in np.flatnonzero(sizes):
                members = block.start + order[ends[label] - sizes[label] : ends[label]]
                times = None if weights is None else weights[members]
                mean, deviations = centre(tables.take(rows, members), times)
                added = len(members)
                if times is not None:
                    deviations *= np.sqrt(times)[:, None]
                    added = times.sum()
                # Chan's update: the two scatters add, with a term for the gap between the means.
                share = added / (counts[label] + added)
                gap = mean - self.means_[label]
                self._scatter[label] += self._scatter_of(deviations)
                if counts[label]:
                    between = gap[None] * math.sqrt(counts[label] * share)
                    self._scatter[label] += self._scatter_of(between)
                self.means_[label] += share * gap
                counts[label] += added

    def _overall_variance(self, squares: Floats) -> Floats:
        """Each feature's variance over all rows, given the classes' summed squared deviations."""
        counts, total = self.class_count_, self.class_count_.sum()
        gaps = self.means_ - self.means_[counts.argmax()]
        gaps -= counts @ gaps / total
        variance: Floats = (squares.sum(axis=0) + counts @ gaps**2) / total
        return variance


class GaussianNB(_Moments):
    """Naive Bayes for real features: each is an independent normal within each class."""

    variances_: Floats

    @staticmethod
    def _scatter_of(deviations: Floats) -> Floats:
        squares: Floats = np.einsum("nd,nd->d", deviations, deviations)
        return squares

    def _learn(self, rows: Floats, labels: Indices, weights: Floats | None, widen: Widen) -> None:
        self._add_moments(rows, labels, weights, widen)
        overall = self._overall_variance(self._scatter)
        self.variances_ = self._scatter / np.where(self._counts > 0, self._counts, 1)[:, None]
        self.variances_ += _VARIANCE_SMOOTHING * (overall.max() or 1.0)
        self._log_peak = -0.5 * np.log(math.tau * self.variances_).sum(axis=1, keepdims=True)
        # A feature that never varied tells no class from another, and a new value of it would
        # add a term so large that the others were lost to rounding.
        self._curvature = np.where(overall > 0, -0.5 / self.variances_, 0.0)[:, :, None]

    def _log_likelihood(self, rows: Floats) -> Floats:
        squares = rows - self.means_[:, None]
        squares *= squares
        log_likelihood: Floats = self._log_peak + (squares @ self._curvature)[:, :, 0]
        return log_likelihood


class GaussianClassifier(_Moments):
    """Each class is a multivariate normal with its sample mean and full sample covariance.

    The divisor is n - 1. With weights below 1, a typical row's weight is taken off in place of 1.
    """

    covariances_: Floats

    @staticmethod
    def _scatter_of(deviations: Floats) -> Floats:
        return deviations.T @ deviations

    def _reset(self, features: int) -> None:
        super()._reset(features)
        self._squared_weights: Floats = np.zeros(0)

    def _learn(self, rows: Floats, labels: Indices, weights: Floats | None, widen: Widen) -> None:
        self._add_moments(rows, labels, weights, widen)
        squares = np.bincount(labels, None if weights is None else weights**2, len(self.classes_))
        self._squared_weights = widen(self._squared_weights) + squares
        # The mean uses up one row. Where rows weigh under 1, that is a typical row's weight.
        counts = np.where(self._counts > 0, self._counts, 1)
        free = counts - np.minimum(self._squared_weights / counts, 1)
        self.covariances_ = self._scatter / np.where(free > 0, free, 1)[:, None, None]
        overall = self._overall_variance(self._scatter.diagonal(axis1=1, axis2=2))
        # A feature that never varied gets unit variance in every class, and so cancels out.
        covariances = self.covariances_ + np.diag(overall == 0)
        scale = feature_scale(overall)
        standard = Gaussians.factorise(self.means_ / scale, covariances / (scale * scale[:, None]))
        self._densities = replace(standard.in_units(scale), means=self.means_)

    def _log_likelihood(self, rows: Floats) -> Floats:
        return self._densities.log_pdf(rows)
