"""Classifiers whose classes are normal distributions."""

import math
from abc import abstractmethod

import numpy as np

from . import tables
from .checks import Floats
from .classifier import Classifier, Indices, Widen
from .multivariate import Gaussians, centre, feature_scale

# Added to naive Bayes's variances, as a share of the largest, so that none is zero.
_VARIANCE_SMOOTHING = 1e-9


class _Moments(Classifier):
    """Keeps each class's mean, and its scatter: the summed products of deviations from it."""

    means_: Floats

    @staticmethod
    @abstractmethod
    def _scatter_of(deviations: Floats) -> Floats: ...

    def _reset(self, features: int) -> None:
        self.means_ = np.zeros((0, features))
        self._scatter = np.zeros((0, *self._scatter_of(self.means_).shape))

    def _add_moments(self, rows: Floats, labels: Indices, widen: Widen) -> None:
        self.means_, self._scatter = widen(self.means_), widen(self._scatter)
        counts = self.class_count_ - np.bincount(labels, minlength=len(self.classes_))
        for block in tables.blocks(len(rows), rows.shape[1] // len(counts) + 1):
            for label in np.flatnonzero(np.bincount(labels[block])):
                members = rows[block].compress(labels[block] == label, axis=0)
                mean, deviations = centre(members)
                # Chan's update: the two scatters add, with a term for the gap between the means.
                share = len(members) / (counts[label] + len(members))
                gap = mean - self.means_[label]
                between = gap[None] * math.sqrt(counts[label] * share)
                self._scatter[label] += self._scatter_of(deviations) + self._scatter_of(between)
                self.means_[label] += share * gap
                counts[label] += len(members)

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

    def _learn(self, rows: Floats, labels: Indices, widen: Widen) -> None:
        self._add_moments(rows, labels, widen)
        overall = self._overall_variance(self._scatter)
        self.variances_ = self._scatter / np.maximum(self.class_count_, 1)[:, None]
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
    """Each class is a multivariate normal with its sample mean and full sample covariance."""

    covariances_: Floats

    @staticmethod
    def _scatter_of(deviations: Floats) -> Floats:
        return deviations.T @ deviations

    def _learn(self, rows: Floats, labels: Indices, widen: Widen) -> None:
        self._add_moments(rows, labels, widen)
        self.covariances_ = self._scatter / np.maximum(self.class_count_ - 1, 1)[:, None, None]
        overall = self._overall_variance(self._scatter.diagonal(axis1=1, axis2=2))
        # A feature that never varied gets unit variance in every class, and so cancels out.
        covariances = self.covariances_ + np.diag(overall == 0)
        self._densities = Gaussians.factorise(self.means_, covariances, feature_scale(overall))

    def _log_likelihood(self, rows: Floats) -> Floats:
        return self._densities.log_pdf(self._densities.deviations(rows))
