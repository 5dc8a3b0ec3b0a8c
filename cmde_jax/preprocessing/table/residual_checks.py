"""Test a column against the residuals of a ridge regression on the encoded covariates.

Two kinds of column cannot be recognised from their cells alone: integers that label many unordered
levels, such as store numbers and postcodes, and free text that would confound the effect if it
were excluded as an identifier.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from cmde_jax.errors import InputError
from cmde_jax.preprocessing.parsing import DATE_FORMATS, InputColumn
from cmde_jax.preprocessing.table.encoder import CategoricalColumn, NumericColumn, ParsedTable
from cmde_jax.preprocessing.table.fixed_effects import MIN_LEVEL_COUNT

CODE_NAME = r"(?i:(^|[\W_])(id|zip|fips|(?<!of.)(zip|post)?code)$)|[a-z](Id|ID|(?<!Of)Code)$"
MAX_CODE_SAMPLE_SIZE = 50_000  # Bounds the rows of the regression that tests for codes.
MIN_Z_SCORE = 5.0  # The standard errors by which the roughness of codes must exceed the noise.
DUPLICATION_FACTOR = 2.0  # A bootstrap sample doubles the variance of each level's mean.
MIN_EXPLAINED_FRACTION = 0.1  # Of the variance of the residuals' ranks.
MIN_ROUGH_FRACTION = 0.4  # Of the variance between levels. A quantity's is near 0, and a code's 1.
MIN_MIXED_FRACTION = 0.3  # Of the rows. Fewer are in mixed levels if the repeats are duplicates.

MAX_TEXT_SAMPLE_SIZE = 10_000  # Bounds the rows of the permutation test of free text.
PERMUTATION_COUNT = 999  # Unrelated text is rejected with probability 0.002 for each target.
# One Chinese or Japanese character, or a run of other characters between separators.
TOKEN = r"[\u3040-\u9fff]|[^\s,;|.!?:()\"'\u3040-\u9fff]+"


def convert_integer_codes(
    table: ParsedTable, frame: pd.DataFrame, t: np.ndarray, y: np.ndarray
) -> ParsedTable:
    """Return `table` with each numeric column of unordered codes refitted as categorical.

    Such a column holds many distinct integers that repeat. Either its name says that they are
    codes, or the outcome's residual differs as much between neighbouring values as between distant
    ones, and by more than noise.

    Args:
        table: The parsed training rows.
        frame: The cells that `table` was parsed from, which supply the labels of the levels.
        t: The treatment of each row.
        y: The outcome of each row.
    """
    columns, values = list(table.columns), list(table.values)
    is_number = [isinstance(c, NumericColumn) and c.notation not in DATE_FORMATS for c in columns]
    candidates = [i for i in np.flatnonzero(is_number) if _has_repeated_integers(values[i])]
    if not candidates:
        return table
    rows = _get_sample_rows(len(y), MAX_CODE_SAMPLE_SIZE)
    sample = pd.DataFrame({"t": t[rows], "residual": _compute_residuals(table[rows], y[rows])})
    # Rows with equal values of a continuous outcome, and equal covariates, are duplicates.
    is_duplicate = sample.duplicated() & (len(np.unique(y[rows])) > len(sample) / 10)
    for index in candidates:
        name = columns[index].name
        sample["value"] = values[index][rows]
        if re.search(CODE_NAME, name) or _is_unordered(sample[~is_duplicate]):
            column = InputColumn(frame[name])
            columns[index] = CategoricalColumn.fit(column) or columns[index]
            values[index] = columns[index].read(column)
    return replace(table, columns=tuple(columns), values=tuple(values))


def validate_free_text(
    column: InputColumn, table: ParsedTable, t: np.ndarray, y: np.ndarray
) -> None:
    """Check that the words of `column` predict neither `t` nor `y`, given the columns of `table`.

    Raises:
        InputError: If a permutation test finds that they do.
    """
    from sklearn.feature_extraction.text import CountVectorizer  # Slow to import.

    rows = _get_sample_rows(len(y), MAX_TEXT_SAMPLE_SIZE)
    text = column.to_labels()[rows].fillna("") + " <row>"  # The vocabulary must not be empty.
    tokens = CountVectorizer(token_pattern=TOKEN, binary=True, min_df=2).fit_transform(text)
    if tokens.shape[1] == 1:
        return
    x = table[rows]
    rng = np.random.default_rng(0)
    counts = np.ravel(tokens.sum(axis=0))[:, None]
    scales = np.sqrt(counts * (1 - counts / (len(x) + 1)))
    for role, target in ("treatment", t), ("outcome", y):
        residuals = _compute_residuals(x, rankdata(target[rows])).astype(np.float32)
        permuted = rng.permuted(np.tile(residuals, (PERMUTATION_COUNT, 1)), axis=1)
        squares = (tokens.T @ np.vstack([residuals, permuted]).T / scales) ** 2
        # The maximum detects one strong word, and the sum detects many weak ones.
        statistics = np.stack([squares.max(axis=0), squares.sum(axis=0)])
        if np.any(statistics[:, 0] > statistics[:, 1:].max(axis=1) * (1 + 1e-6)):
            raise InputError(
                f"Column {column.series.name!r} is free text or has a different value in most "
                f"rows, so it cannot be a covariate. Its words predict the {role}, so it may be a "
                "confounder. Replace it with categories or numeric features, such as an embedding. "
                "If it is not one, remove it from X, or list the other columns with --covariates."
            )


def _get_sample_rows(row_count: int, max_sample_size: int) -> slice:
    """Return a slice of at most `max_sample_size` evenly spaced rows."""
    return slice(None, None, row_count // max_sample_size + 1)


def _compute_residuals(x: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the in-sample residuals of a ridge regression of `target` on `x`."""
    from sklearn.linear_model import Ridge  # Slow to import.

    return target - Ridge().fit(x, target).predict(x)


def _has_repeated_integers(values: np.ndarray) -> bool:
    """Return whether `values` are integers, with at least `MIN_LEVEL_COUNT` that mostly repeat."""
    if np.any(values[:100] % 1 > 0):  # A fast path for continuous columns.
        return False
    distinct = pd.unique(values[~np.isnan(values)])
    return MIN_LEVEL_COUNT <= len(distinct) <= 0.6 * len(values) and not np.any(distinct % 1)


def _is_unordered(sample: pd.DataFrame) -> bool:
    """Return whether the mean rank of `sample.residual` jumps between adjacent `sample.value`s."""
    groups = sample.assign(rank=sample.residual.rank(pct=True)).groupby("value")
    levels = groups["rank"].agg(["mean", "var", "size"])[lambda table: table["size"] > 1]
    if len(levels) < MIN_LEVEL_COUNT:
        return False
    noise = np.mean(levels["var"] / levels["size"])
    # A robust estimate of the variance of the level means, from their successive differences.
    roughness = (np.median(np.abs(np.diff(levels["mean"]))) / ndtri(0.75)) ** 2 / 2
    mixed_fraction = groups.size()[groups.t.min() < groups.t.max()].sum() / len(sample)
    return bool(
        roughness > noise * (DUPLICATION_FACTOR + MIN_Z_SCORE * np.sqrt(4 / len(levels)))
        and roughness - noise > MIN_EXPLAINED_FRACTION / 12  # Uniform ranks have variance 1 / 12.
        and roughness - noise > MIN_ROUGH_FRACTION * (levels["mean"].var() - noise)
        and mixed_fraction > MIN_MIXED_FRACTION
    )
