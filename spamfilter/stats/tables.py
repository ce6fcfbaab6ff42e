"""Tables of data, with a row for each observation and a column for each feature."""

from collections import Counter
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


def table(X: Table, name: str = "X", *, sparse: bool = False) -> Table:
    """X as a table. Only its shape is checked, and an array is not copied."""
    if is_sparse(X):
        if not sparse:
            raise ValueError(f"this model needs a dense {name}, not a sparse one: call toarray()")
        rows = X.tocsr()
    else:
        try:
            rows = np.asarray(X)
        except ValueError:
            raise ValueError(f"the rows of {name} differ in length") from None
    if rows.ndim != 2:
        raise ValueError(
            f"{name} must have shape (rows, features), not {rows.shape}. "
            "Reshape your data: one row is [[a, b]], and one feature is [[a], [b]]"
        )
    if not rows.shape[1]:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required."
        )
    if rows.dtype.kind == "c":
        raise ValueError(f"{name} must hold real numbers: Complex data not supported")
    return rows


def column_names(X: Table) -> list[Any] | None:
    """The column names of a pandas, Polars or Arrow table."""
    if isinstance(X, np.ndarray):
        return None
    columns = X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", ())
    names = columns.tolist() if hasattr(columns, "tolist") else list(columns)
    return names or None


def require_columns(X: Table, name: str, learned: list[Any]) -> None:
    """Refuse a table that has column names, unless they are the learned ones in their order."""
    names = column_names(X)
    if names is None or names == learned:
        return
    # pandas numbers the columns of a frame that was given no names. Those go by place.
    places = set(range(len(learned)))
    if names == sorted(places) and set(learned) != places:
        return
    if learned == sorted(places) and places.isdisjoint(names):
        return
    given, expected = Counter(names), Counter(learned)
    faults = [
        f"{fault} {_some(list(columns))}"
        for fault, columns in [("lacks", expected - given), ("adds", given - expected)]
        if columns
    ]
    if not faults:
        place = next(i for i, column in enumerate(names) if column != learned[i])
        faults = [f"has them in another order, with {names[place]!r} for {learned[place]!r}"]
    raise ValueError(
        f"the columns must be those that were fitted (feature_names_in_), "
        f"but {name} {' and '.join(faults)}"
    )


def require_present(values: NDArray[Any], name: str) -> None:
    """Refuse NaN, and pandas' NA, among values that need not be numbers."""
    try:
        missing = values.dtype.kind in "fO" and (values != values).any()
    except TypeError:  # NA is neither equal nor unequal to itself.
        missing = True
    if missing:
        raise ValueError(f"{name} contains NaN or another missing value")


def _some(names: list[Any]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(map(repr, names[:5])) + more


def blocks(rows: int, cells_per_row: int) -> Iterator[slice]:
    """Runs of rows short enough that the arrays computed from one stay in the CPU's cache."""
    step = max(_BLOCK_CELLS // cells_per_row, _LEAST_BLOCK_ROWS)
    return (slice(start, start + step) for start in range(0, rows, step))


def part(rows: Table, block: slice) -> Table:
    """The rows of a block. To slice a sparse table is to copy it, so the whole is not sliced."""
    return rows if block.start == 0 and block.stop >= rows.shape[0] else rows[block]


def take(rows: NDArray[Any], indices: NDArray[np.intp]) -> NDArray[Any]:
    """The rows at `indices`. NumPy's `take` is the quicker, but copies all of a data frame."""
    return rows.take(indices, axis=0) if rows.flags.c_contiguous else rows[indices]


def encode(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct values in order, and the place of each value among them."""
    if values.dtype.kind in "iuf" and values.min() >= 0 and values.max() < len(values):
        # Small whole numbers are the usual case, and counting them is far quicker than a sort.
        codes = values.astype(np.intp)
        if values.dtype.kind != "f" or (codes == values).all():
            seen = np.bincount(codes) > 0
            return np.flatnonzero(seen).astype(values.dtype), (seen.cumsum() - 1).take(codes)
    return np.unique(values, return_inverse=True)
