"""Tables of data, with a row for each observation and a column for each feature."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A two-dimensional NumPy array of any type, or a SciPy sparse array.
Table: TypeAlias = Any

_BLOCK_CELLS = 2**17
_LEAST_BLOCK_ROWS = 256


def is_sparse(X: object) -> bool:
    """Whether X is one of SciPy's sparse arrays, found without importing SciPy."""
    return hasattr(X, "tocsr")


def table(X: Table, features: int | None = None, *, sparse: bool = False) -> Table:
    """X as a table of `features` columns. Only its shape is checked, and an array is not copied."""
    if is_sparse(X):
        if not sparse:
            raise ValueError("this model needs a dense X: call X.toarray()")
        rows = X.tocsr()
    else:
        try:
            rows = np.asarray(X)
        except ValueError:
            raise ValueError("the rows of X differ in length") from None
    if rows.ndim != 2 or not rows.shape[1]:
        raise ValueError(f"X must have shape (rows, features), not {rows.shape}")
    if features is not None and rows.shape[1] != features:
        raise ValueError(f"X has {rows.shape[1]} features, but the model has {features}")
    return rows


def blocks(rows: int, cells_per_row: int) -> Iterator[slice]:
    """Runs of rows short enough that the arrays computed from one stay in the CPU's cache."""
    step = max(_BLOCK_CELLS // cells_per_row, _LEAST_BLOCK_ROWS)
    return (slice(start, start + step) for start in range(0, rows, step))


def encode(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct values in order, and the place of each value among them."""
    if values.dtype.kind in "iuf" and values.min() >= 0 and values.max() < len(values):
        # Small whole numbers are the usual case, and counting them is far quicker than a sort.
        codes = values.astype(np.intp)
        if values.dtype.kind != "f" or (codes == values).all():
            seen = np.bincount(codes) > 0
            return np.flatnonzero(seen).astype(values.dtype), (seen.cumsum() - 1).take(codes)
    return np.unique(values, return_inverse=True)
