"""Input checks: each returns the value in the form the tools use, or names what is wrong."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
# In quotes, since NumPy loads its random module on first mention.
Seed: TypeAlias = "int | np.random.Generator | None"


def numbers(values: ArrayLike, name: str, ndim: int | None = None) -> Floats:
    """The values as floats with `ndim` dimensions. NaN and infinity pass."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if ndim is not None and array.ndim != ndim:
        raise ValueError(f"{name} must be {ndim}-dimensional, but has shape {array.shape}")
    return array


def finite(values: ArrayLike, name: str, ndim: int | None = None) -> Floats:
    """The values as floats, none of them NaN or infinite."""
    array = numbers(values, name, ndim)
    # A sum of squares is the quickest sweep, and is finite only if every value is.
    flat = array.ravel(order="K")
    if not math.isfinite(np.vdot(flat, flat)) and not np.isfinite(flat).all():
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
    if not _between(0, value, math.inf):
        raise ValueError(f"{name} must be positive and finite, not {_shown(value)}")
    return float(value)


def whole(value: int, name: str, least: int = 1) -> int:
    """The value as an integer of at least `least`."""
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def tails(mass: float) -> tuple[float, float]:
    """The two quantile levels that enclose the central `mass` of a distribution."""
    if not _between(0, mass, 1):
        raise ValueError(f"an interval's mass must lie between 0 and 1, not {_shown(mass)}")
    return (1 - mass) / 2, (1 + mass) / 2


def weights(values: ArrayLike | None, rows: int, *, need_some: bool = True) -> Floats | None:
    """How many times each of `rows` counts, or None for once each."""
    if values is None:
        return None
    array = non_negative(values, "sample_weight", ndim=1)
    if len(array) != rows:
        raise ValueError(f"there are {rows} rows, but sample_weight has {len(array)} values")
    if need_some and not array.any():
        raise ValueError("sample_weight is zero for every row")
    return array


def targets(y: ArrayLike | None, rows: int) -> NDArray[np.generic]:
    """y as an array with one value for each of `rows`."""
    array = np.asarray(y)
    if array.ndim != 1:
        found = "is None" if y is None else f"has shape {array.shape}"
        raise ValueError(f"y should be a 1d array, with a value for each row, but {found}")
    if len(array) != rows:
        raise ValueError(f"there are {rows} rows, but y has {len(array)} values")
    return array


def size(value: int | None) -> int | None:
    """A number of draws, or None for a single one."""
    return None if value is None else whole(value, "size", least=0)


def generator(seed: Seed) -> "np.random.Generator":
    """The source of random numbers that `seed` stands for."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(
            f"seed must be a whole number of at least 0, a Generator or None, not {seed!r}"
        ) from None


def _between(low: float, value: float, high: float) -> bool:
    try:
        return bool(low < value < high)
    except (TypeError, ValueError):
        return False


def _shown(value: object) -> str:
    return repr(value) if isinstance(value, str) else str(value)
