"""Encode covariates as a centred float32 matrix, identically at fit and at prediction.

Encoding has two steps. `TableEncoder.read` parses and validates a table into a `ParsedTable`, and
slicing that yields the matrix of any range of rows, so a large table can be encoded in batches.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.preprocessing.column_types import is_categorical
from cmde_jax.preprocessing.containers import has_column_names, to_frame
from cmde_jax.preprocessing.parsing import DATE_FORMATS, InputColumn, to_input_column
from cmde_jax.preprocessing.table.levels import MISSING_LEVEL, count_levels, match_labels
from cmde_jax.preprocessing.table.number_format import infer_decimal, resolve_number_format

OTHER_LEVELS = "(other)"
# These three are read only at fit, and stored in each column. The defaults of those fields are the
# values of the model files that lack them, so they must not follow a change here.
MAX_INDICATOR_COUNT = 60  # Per column. `fixed_effects` adjusts for the other levels.
INDICATOR_SCALE = 2.0  # A balanced indicator then has unit variance, and a rare one stays small.
TAIL_THRESHOLD = 8.0  # In standard deviations.


@dataclass(frozen=True)
class NumericColumn:
    """The encoder of a numeric column: its z-score, then a missing-value indicator if needed.

    If training had missing values, one is encoded as a z-score of zero with the indicator set.
    Otherwise there is no indicator, and a missing value is encoded as NaN.

    Attributes:
        name: The column's name.
        centre: The value whose z-score is zero.
        scale: The unit of the z-score. It is infinite if all non-missing values were equal.
        missing_fraction: The fraction of the training rows that were missing.
        notation: The date format or the thousands separator of the training cells, or empty.
        indicator_scale: The factor by which the centred indicator is multiplied.
        tail_threshold: The absolute z-score beyond which values are compressed logarithmically.
    """

    name: str
    centre: float
    scale: float
    missing_fraction: float
    notation: str
    indicator_scale: float = 2.0
    tail_threshold: float = 8.0

    @classmethod
    def fit(cls, column: InputColumn) -> Self | None:
        """Return the encoder of the training `column`, or None if the column is constant."""
        name = column.series.name
        values = column.to_numbers(f"Column {name!r}")
        observed = values[~np.isnan(values)]
        distinct = np.unique(observed)
        missing_fraction = 1 - len(observed) / len(values)
        if len(distinct) + (missing_fraction > 0) < 2:
            return None
        if len(distinct) <= 2:
            centre = observed.mean()
            scale = np.ptp(distinct) / INDICATOR_SCALE or np.inf
        else:
            centre, scale = _compute_robust_moments(observed)
        notation = column.parsed.notation
        return cls(name, centre, scale, missing_fraction, notation, INDICATOR_SCALE, TAIL_THRESHOLD)

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return 1 + (self.missing_fraction > 0)

    @property
    def has_missing(self) -> bool:
        """Whether training had unknown values. Beside a single constant, a blank means absent."""
        return bool(self.missing_fraction > 0 and np.isfinite(self.scale))

    def read(self, column: pd.Series | InputColumn) -> np.ndarray:
        """Return the validated numbers of `column`. A numeric NumPy array is not copied."""
        column = to_input_column(column, self.notation)
        values = column.to_numbers(f"Column {self.name!r}")
        dtype = column.series.dtype
        is_numpy_numeric = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        return column.series.to_numpy() if is_numpy_numeric else values

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Return the encoding of `values`, from `read`, with shape `(row_count, width)`."""
        values = values.astype(np.float64)
        z = self._map_tails((values - self.centre) / self.scale, np.log1p)
        indicator = self.indicator_scale * (np.isnan(values) - self.missing_fraction)
        return np.column_stack([np.nan_to_num(z), indicator] if self.missing_fraction else [z])

    def find_missing(self, block: np.ndarray) -> np.ndarray:
        """Return whether each row of the encoded `block` has its missing-value indicator set."""
        return (self.missing_fraction > 0) & (block[:, -1] > 0)

    def decode(self, block: np.ndarray) -> pd.Series:
        """Invert `encode`, to float32 precision. A date is returned as a fractional year."""
        z = self._map_tails(block[:, 0].astype(np.float64), np.expm1)
        scale = self.scale if np.isfinite(self.scale) else 1
        values = np.round(self.centre + scale * z, 5 - int(np.ceil(np.log10(scale)))) + 0.0
        values = np.round(1970 + values / 365.2425, 4) if self.notation in DATE_FORMATS else values
        return pd.Series(values).mask(self.find_missing(block))

    def _map_tails(self, z: np.ndarray, function: np.ufunc) -> np.ndarray:
        """Apply `function` to the amount by which `abs(z)` exceeds `tail_threshold`."""
        limit = self.tail_threshold
        return np.clip(z, -limit, limit) + np.sign(z) * function(np.maximum(np.abs(z) - limit, 0))


@dataclass(frozen=True)
class CategoricalColumn:
    """The encoder of a categorical column: centred indicators of `levels`, then any `features`.

    A level that training did not have is encoded as NaN.

    Attributes:
        name: The column's name.
        levels: The levels that have an indicator.
        fractions: The fraction of the training rows at each of `levels`.
        other_levels: The levels that have no indicator.
        features: For a column of many levels, a row for each of `all_levels`: its frequency rank,
            evenly spaced, and its fixed effects on the treatment.
        indicator_scale: The factor by which the centred indicators are multiplied.
        max_decoded_count: The number of levels that `decode` keeps distinct.
    """

    name: str
    levels: tuple[str, ...]
    fractions: tuple[float, ...]
    other_levels: tuple[str, ...]
    features: np.ndarray | None = None
    indicator_scale: float = 2.0
    max_decoded_count: int = 60

    @classmethod
    def fit(cls, column: InputColumn) -> Self | None:
        """Return the encoder of the training `column`, or None if the column is constant."""
        table = count_levels(*column.factorized)
        if len(table) < 2:
            return None
        is_frequent = table.index.isin(table.fraction.nlargest(MAX_INDICATOR_COUNT).index)
        # Two levels need one indicator. The second in sorted order gets it, as True would.
        has_indicator = np.array([False, True]) if len(table) == 2 else is_frequent
        levels, fractions = tuple(table.label[has_indicator]), tuple(table.fraction[has_indicator])
        others = tuple(table.label[~has_indicator])
        name = column.series.name
        return cls(name, levels, fractions, others, None, INDICATOR_SCALE, MAX_INDICATOR_COUNT)

    @property
    def all_levels(self) -> tuple[str, ...]:
        """Every training level. A level's code is its index here."""
        return self.levels + self.other_levels

    @property
    def has_missing(self) -> bool:
        """Whether training had unknown values. Beside one other level, a blank means absent."""
        encoded = self.levels if self.features is None else self.all_levels
        return len(self.all_levels) > 2 and MISSING_LEVEL in encoded

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return len(self.levels) + (0 if self.features is None else self.features.shape[1])

    def read(self, column: pd.Series | InputColumn) -> np.ndarray:
        """Return the code of each row of `column`, or -1, with a warning, for an unseen level."""
        indices, labels = to_input_column(column).factorized
        return match_labels(labels, self.all_levels, self.name).astype(np.int32)[indices]

    def encode(self, codes: np.ndarray) -> np.ndarray:
        """Return the encoding of `codes`, from `read`, with shape `(row_count, width)`."""
        indicators = codes[:, None] == np.arange(len(self.levels))
        block = self.indicator_scale * (indicators - np.array(self.fractions))
        if self.features is not None:
            block = np.hstack([block, self.features[codes]])
        return np.where(codes[:, None] < 0, np.nan, block)

    def decode_codes(self, block: np.ndarray) -> np.ndarray:
        """Invert `encode`. Without `features`, all of `other_levels` get the code of the first."""
        if self.features is None:
            codes = np.where(block.max(axis=1) > 0, block.argmax(axis=1), len(self.levels))
        else:
            ranks = self.features[:, 0]
            codes = np.searchsorted((ranks[1:] + ranks[:-1]) / 2, block[:, len(self.levels)])
        return np.where(np.isnan(block[:, 0]), -1, codes)

    def find_missing(self, block: np.ndarray) -> np.ndarray:
        """Return whether each row of the encoded `block` is at the missing level."""
        return self.decode_codes(block) == self.all_levels.index(MISSING_LEVEL)

    def decode(self, block: np.ndarray) -> pd.Series:
        """Return each row's level for display. Those past `max_decoded_count` are merged."""
        levels = list(self.all_levels[: self.max_decoded_count + 1])
        if len(self.all_levels) > len(levels):
            levels[-1] = OTHER_LEVELS
        labels = np.array([level or "(missing)" for level in (*levels, "")], dtype=object)
        codes = np.minimum(self.decode_codes(block), len(levels) - 1)
        return pd.Series(labels[codes], dtype="category")


ColumnEncoder = NumericColumn | CategoricalColumn


@dataclass(frozen=True)
class ParsedTable:
    """Parsed and validated columns. Indexing with a slice of rows returns their float32 matrix.

    A table with no columns is encoded as one column of zeros.

    Attributes:
        columns: The encoder of each column.
        values: The result of each encoder's `read`.
        row_count: The number of rows.
        fill_value: The encoding of a missing value or a level that training did not have. Zero is
            the column's mean.
    """

    columns: tuple[ColumnEncoder, ...]
    values: tuple[np.ndarray, ...]
    row_count: int
    fill_value: float = 0.0

    def __len__(self) -> int:
        return self.row_count

    def __getitem__(self, rows: slice) -> np.ndarray:
        subset = self.take(rows)
        pairs = zip(self.columns, subset.values, strict=True)
        blocks = [column.encode(values).astype(np.float32) for column, values in pairs]
        matrix = np.hstack(blocks or [np.zeros((len(subset), 1), np.float32)])
        matrix[np.isnan(matrix)] = self.fill_value
        return matrix

    def take(self, rows: slice) -> Self:
        """Return the table of `rows`, without encoding or copying them."""
        values = tuple(column[rows] for column in self.values)
        return replace(self, values=values, row_count=len(range(self.row_count)[rows]))

    def select_columns(self, indices: Sequence[int]) -> Self:
        """Return the table of the input columns at `indices`."""
        columns = tuple(self.columns[index] for index in indices)
        return replace(self, columns=columns, values=tuple(self.values[index] for index in indices))


@dataclass(frozen=True)
class TableEncoder:
    """The encoder of a table of covariates.

    Attributes:
        names: The names of all training columns, including the constant and the excluded ones.
        has_names: Whether the training table had column names, rather than only indices.
        columns: The encoder of each column that is used.

    Example:
        >>> frame = pd.DataFrame({"age": [20, 40], "site": ["north", "south"]})
        >>> encoder = TableEncoder.fit(frame, ("age", "site"), has_names=True)
        >>> encoder.transform({"site": "south", "age": 30}).tolist()
        [[0.0, 1.0]]
    """

    names: tuple[str, ...]
    has_names: bool
    columns: tuple[ColumnEncoder, ...]

    @classmethod
    def fit(cls, frame: pd.DataFrame, names: tuple[str, ...], has_names: bool) -> Self:
        """Fit an encoder to each non-constant column of `frame`."""
        columns = (fit_column(InputColumn(series)) for _, series in frame.items())
        return cls(names, has_names, tuple(filter(None, columns)))

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return sum(column.width for column in self.columns)

    def get_column_indices(self) -> dict[tuple[int, ...], ColumnEncoder]:
        """Return each column's encoder, keyed by its column indices in the matrix."""
        indices = itertools.count()
        return {tuple(itertools.islice(indices, column.width)): column for column in self.columns}

    def get_column_slices(self) -> dict[str, slice]:
        """Return each column's slice of the matrix, keyed by its name."""
        pairs = self.get_column_indices().items()
        return {column.name: slice(indices[0], indices[-1] + 1) for indices, column in pairs}

    def decode_many_levels(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return the level codes in the matrix `x` of each column that has fixed effects."""
        return {
            column.name: column.decode_codes(x[:, indices])
            for indices, column in self.get_column_indices().items()
            if isinstance(column, CategoricalColumn) and column.features is not None
        }

    def decode(self, x: np.ndarray) -> pd.DataFrame:
        """Invert `transform`. Any columns of `x` past the first `width` are ignored."""
        pairs = self.get_column_indices().items()
        columns = {column.name: column.decode(x[:, indices]) for indices, column in pairs}
        return pd.DataFrame(columns, pd.RangeIndex(len(x)))

    def transform(self, table: Any) -> np.ndarray:
        """Return the float32 matrix of `table`, which is anything that `read` accepts."""
        return self.read(table)[:]

    def read(self, table: Any) -> ParsedTable:
        """Parse `table`, which is any container that `to_frame` accepts, or one row as a series.

        Columns are matched by name, or by index if `table` or the training table has no names.
        """
        if isinstance(table, pd.Series) and table.index.isin(self.names).any():
            table = table.to_frame().T  # One row, as `frame.iloc[i]` returns it.
        frame = to_frame(table, "X")
        has_all_names = isinstance(table, pd.DataFrame) and set(self.names) <= set(frame.columns)
        if not (has_all_names or (self.has_names and has_column_names(table))):
            if frame.shape[1] != len(self.names):
                raise InputError(
                    f"X has {frame.shape[1]} column(s), but the model was fitted on "
                    f"{len(self.names)}. Pass the same columns, and one row as X[[i]]."
                )
            frame = frame.set_axis(list(self.names), axis="columns")
        return self.read_frame(frame)

    def read_frame(self, frame: pd.DataFrame) -> ParsedTable:
        """Parse `frame`, matching its columns by name only."""
        if missing := [column.name for column in self.columns if column.name not in frame]:
            raise InputError(
                f"The table lacks {', '.join(map(repr, missing))}, which the model was fitted on. "
                "Add the column(s), with empty cells where the values are unknown."
            )
        notations = {c.name: c.notation for c in self.columns if isinstance(c, NumericColumn)}
        frame = resolve_number_format(frame, notations, default=infer_decimal(notations.values()))
        values = tuple(column.read(frame[column.name]) for column in self.columns)
        return ParsedTable(self.columns, values, len(frame))


def fit_column(column: InputColumn) -> ColumnEncoder | None:
    """Return the encoder that suits the training `column`, or None if the column is constant."""
    return CategoricalColumn.fit(column) if is_categorical(column) else NumericColumn.fit(column)


def _compute_robust_moments(values: np.ndarray) -> tuple[float, float]:
    """Return a mean and a standard deviation that a few outliers, such as typos, cannot distort."""
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    inliers = values[np.abs(values - low) <= 100 * (high - low)] if high > low else values
    inliers = np.clip(inliers, *np.quantile(inliers, [0.005, 0.995], method="nearest"))
    inliers = inliers if np.ptp(inliers) > 0 else values
    return inliers.mean(), inliers.std()
