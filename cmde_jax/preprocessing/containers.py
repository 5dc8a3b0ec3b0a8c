"""Convert frames, series, arrays, mappings and lists to pandas, and check their alignment."""

from collections.abc import Mapping, Sized
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_into_series

from cmde_jax.errors import InputError
from cmde_jax.preprocessing.column_types import categorize_digit_strings


def to_frame(table: Any, name: str) -> pd.DataFrame:
    """Convert `table` to a pandas frame with unique string column names.

    Args:
        table: A pandas, polars or Arrow frame or series, a mapping of columns, or an array-like of
            rank 1 or 2, whose columns are named by their indices.
        name: The name of `table` in error messages.
    """
    if isinstance(table, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(table)
    elif is_into_dataframe(table):
        native_columns = nw.from_native(table, eager_only=True).iter_columns()
        frame = pd.DataFrame({column.name: _convert_series(column) for column in native_columns})
    elif is_into_series(table):
        frame = pd.DataFrame(_convert_series(nw.from_native(table, series_only=True)))
    elif isinstance(table, Mapping):
        columns = {key: value if np.ndim(value) else [value] for key, value in table.items()}
        validate_alignment(**{f"{name}[{key!r}]": value for key, value in columns.items()})
        series = {key: to_series(value, name) for key, value in columns.items()}
        frame = pd.DataFrame({key: column.reset_index(drop=True) for key, column in series.items()})
    else:
        values = np.asanyarray(table, dtype=object if isinstance(table, list | tuple) else None)
        if values.ndim not in (1, 2):
            raise InputError(
                f"{name} must have a row for each unit, and one or more columns, "
                f"but it is a {type(table).__name__} of shape {values.shape}."
            )
        frame = pd.DataFrame(values, columns=getattr(table, "columns", None), copy=False)
    frame = frame.set_axis([str(column).strip() for column in frame.columns], axis="columns")
    if frame.columns.has_duplicates:
        duplicate = frame.columns[frame.columns.duplicated()][0]
        raise InputError(
            f"{name} has more than one column named {duplicate!r}. Rename or drop one."
        )
    return frame


def _convert_series(column: nw.Series) -> pd.Series:
    """Convert a polars or Arrow column to pandas, keeping its declared type."""
    if column.dtype in (nw.Categorical, nw.Enum):
        return pd.Series(column.to_list(), dtype="category")
    if column.dtype.is_integer() and column.null_count():  # NumPy would round to float64.
        return pd.Series(pd.array(column.to_list()))
    values = pd.Series(column.to_numpy())
    return categorize_digit_strings(values) if column.dtype == nw.String else values


def select_rows(values: Any, mask: np.ndarray, name: str) -> Any:
    """Return the rows of `values` where `mask` is true, in the same type of container.

    A scalar is returned unchanged. `name` is the name of `values` in error messages.
    """
    from sklearn.utils import _safe_indexing  # Public, despite its name.

    if isinstance(values, Mapping):
        return {key: select_rows(part, mask, f"{name}[{key!r}]") for key, part in values.items()}
    if isinstance(values, str) or not isinstance(values, Sized) or getattr(values, "ndim", 1) == 0:
        return values
    _validate_lengths({"Y": len(mask), name: len(values)})
    return _safe_indexing(values, np.flatnonzero(mask))


def to_series(values: Any, name: str) -> pd.Series:
    """Convert `values`, a vector or a one-column table, to a series. See `to_frame`."""
    frame = to_frame(values, name)
    if frame.shape[1] != 1:
        raise InputError(f"{name} must be one column, but has shape {frame.shape}. Pass a vector.")
    return frame.iloc[:, 0]


def get_index(table: Any, row_count: int) -> pd.Index | None:
    """Return the pandas index of `table` for a result of `row_count` rows, or None if it has none.

    The length is checked because a series may be a single row, indexed by column names.
    """
    parts = table.values() if isinstance(table, Mapping) else [table]
    indexes = (part.index for part in parts if isinstance(part, pd.DataFrame | pd.Series))
    return next((index for index in indexes if len(index) == row_count), None)


def has_column_names(table: Any) -> bool:
    """Return whether the columns of `table` have names, and so are not matched by index."""
    if isinstance(table, pd.Series):
        return table.name is not None
    columns = getattr(table, "columns", table if isinstance(table, Mapping) else None)
    return columns is not None and not isinstance(columns, pd.RangeIndex)


def validate_alignment(**arguments: Any) -> None:
    """Check that all `arguments` have the same length, and the same index if they are pandas.

    Rows are paired by their order, so different indexes suggest that the pairing is wrong.
    """
    _validate_lengths({name: len(to_frame(value, name)) for name, value in arguments.items()})
    parts = dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, Mapping):
            parts.update({f"{name}[{key!r}]": column for key, column in value.items()})
    names = [name for name, value in parts.items() if isinstance(value, pd.Series | pd.DataFrame)]
    for name in names[1:]:
        if not parts[name].index.equals(parts[names[0]].index):
            raise InputError(
                f"The indexes of {names[0]} and {name} disagree, so their rows may not be the "
                "same units. Align them with .loc, or pass .to_numpy() to pair rows by order."
            )


def _validate_lengths(lengths: dict[str, int]) -> None:
    """Check that all `lengths`, which are keyed by argument name, are equal."""
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"The numbers of rows differ: {counts}. Select the same rows of each.")
