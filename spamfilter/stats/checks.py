"""Input checks: each returns the value in the form the tools use, or names what is wrong."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]


def numbers(values: ArrayLike, name: str, ndim: int | None = None) -> Floats:
    """The values as floats with `ndim` dimensions. NaN and infinity pass."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if ndim is not None and array.ndim != ndim:
        raise ValueError(f"{name} must be {ndim}-dimensional, but has shape {array.shape}")
    return array


def finite(values: ArrayLike, name: str, ndim: int | None = None) -> Floats:
    """The values as floats, none of them NaN or infinite."""
    array = numbers(values, name, ndim)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains {'NaN' if np.isnan(array).any() else 'infinity'}")
    return array


def non_negative(values: ArrayLike, name: str, ndim: int | None = None) -> Floats:
    """The values as finite floats, none of them below zero."""
    array = finite(values, name, ndim)
    if array.size and array.min() < 0:
        raise ValueError(f"{name} must not be negative, but holds {array.min():g}")
    return array


def distribution(values: ArrayLike, name: str, ndim: int | None = None) -> Floats:
    """The values as probabilities that sum to 1 along the last axis."""
    array = non_negative(values, name, ndim)
    if array.ndim == 0:
        raise ValueError(f"{name} must hold one probability for each outcome")
    sums = np.ravel(array.sum(axis=-1))
    wrong = sums[np.abs(sums - 1) > 1e-6]
    if wrong.size:
        raise ValueError(f"{name} must sum to 1, not {wrong[0]:.8g}")
    return array


def positive(value: float, name: str) -> float:
    """The value as a finite float above zero."""
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}")
    return float(value)


def whole(value: int, name: str, least: int = 1) -> int:
    """The value as an integer of at least `least`."""
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def tails(mass: float) -> tuple[float, float]:
    """The two quantile levels that enclose the central `mass` of a distribution."""
    if not 0 < mass < 1:
        raise ValueError(f"an interval's mass must lie between 0 and 1, not {mass}")
    return (1 - mass) / 2, (1 + mass) / 2
