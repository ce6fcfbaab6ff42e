"""Plots of the other tools' results. Each draws on `ax`, or on a new figure, and returns it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import checks, tables
from .checks import Floats
from .conjugate import Distribution
from .mixture import GaussianMixture
from .regression import BayesianLinearRegression, UnknownNoiseRegression

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("plots need matplotlib: install the `plot` extra") from error

_POINTS = 400


def plot_update(
    prior: Distribution, posterior: Distribution, *, mass: float = 0.95, ax: Axes | None = None
) -> Axes:
    """The prior and posterior densities, with the posterior's credible interval shaded."""
    if not isinstance(prior, Distribution) or not isinstance(posterior, Distribution):
        raise ValueError("only one parameter can be drawn: of a Dirichlet, pass marginal(category)")
    low, high = posterior.interval(max(0.9999, mass))
    # Show the prior's bulk too, unless it is so wide that the posterior would be a spike.
    prior_low, prior_high = np.clip(prior.interval(0.999), 3 * low - 2 * high, 3 * high - 2 * low)
    x = np.linspace(min(low, prior_low), max(high, prior_high), _POINTS)
    credible = np.linspace(*posterior.interval(mass), _POINTS)

    ax = ax or _new_axes()
    ax.plot(x, prior.pdf(x), "--", color="grey", label="prior")
    ax.plot(x, posterior.pdf(x), color="C0", label="posterior")
    ax.fill_between(credible, posterior.pdf(credible), **_band(mass, "credible"))
    ax.set(xlabel="parameter", ylabel="density", ylim=(0, None))
    ax.legend()
    return ax


def plot_regression(
    model: BayesianLinearRegression | UnknownNoiseRegression,
    basis: Callable[[Floats], ArrayLike],
    x: ArrayLike,
    y: ArrayLike,
    *,
    mass: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The data, the fitted curve and its predictive band. `basis` turns x into a design."""
    inputs, targets = checks.finite(x, "x", ndim=1), checks.finite(y, "y", ndim=1)
    if len(inputs) != len(targets) or not len(inputs):
        raise ValueError(f"x has {len(inputs)} values and y has {len(targets)}: they must pair up")
    grid = np.linspace(inputs.min(), inputs.max(), _POINTS)
    design = basis(grid)
    lower, upper = model.interval(design, mass)

    ax = ax or _new_axes()
    ax.scatter(inputs, targets, s=16, color="black", label="data", zorder=3)
    ax.plot(grid, model.predict(design), color="C0", label="posterior mean")
    ax.fill_between(grid, lower, upper, **_band(mass, "predictive"))
    ax.set(xlabel="x", ylabel="y")
    ax.legend()
    return ax


def plot_clusters(mixture: GaussianMixture, X: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """2-D or 3-D points by likeliest component, each outlined at two standard deviations."""
    rows = checks.finite(tables.table(X), "X")
    dimensions = rows.shape[1]
    if dimensions not in (2, 3):
        raise ValueError(f"clusters can be drawn in 2 or 3 dimensions, not {dimensions}")
    if ax is not None and (ax.name == "3d") != (dimensions == 3):
        raise ValueError(f"X is {dimensions}-D, so ax must be too")
    labels = mixture.predict(X)

    ax = ax or _new_axes("3d" if dimensions == 3 else None)
    sphere = _unit_sphere(dimensions)
    for index, weight in enumerate(mixture.weights_):
        colour = f"C{index}"
        dots: dict[str, Any] = {"color": colour, "markersize": 3, "alpha": 0.5, "mew": 0}
        ax.plot(*rows[labels == index].T, "o", label=f"component {index}: {weight:.0%}", **dots)
        variances, axes = np.linalg.eigh(mixture.covariances_[index])
        outline = mixture.means_[index] + 2 * (sphere * np.sqrt(np.abs(variances))) @ axes.T
        ax.plot(*outline.T, color=colour, linewidth=1.2)
    ax.set(**{f"{axis}label": f"feature {i}" for i, axis in enumerate("xyz"[:dimensions])})
    ax.legend(markerscale=2, loc="upper left")
    return ax


def _new_axes(projection: str | None = None) -> Axes:
    figure = pyplot.figure(figsize=(5, 4 if projection else 3.4), layout="constrained")
    return figure.add_subplot(projection=projection)


def _band(mass: float, kind: str) -> dict[str, Any]:
    return {"color": "C0", "alpha": 0.2, "linewidth": 0, "label": f"{100 * mass:g}% {kind}"}


def _unit_sphere(dimensions: int) -> Floats:
    """A circle, or a sphere's three great circles with a NaN after each to break the line."""
    angles = np.append(np.linspace(0, 2 * np.pi, 100), np.nan)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    if dimensions == 2:
        return circle
    return np.vstack([np.insert(circle, axis, 0, axis=1) for axis in range(3)])
