"""Detect columns that copy the treatment or the outcome, or that identify the rows."""

import re

import numpy as np
import pandas as pd

from cmde_jax.preprocessing.column_types import is_categorical
from cmde_jax.preprocessing.parsing import DATE_FORMATS, InputColumn, to_input_column

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|seqn|unnamed)([\W_]|$)|^(index|key|row)$)|[a-z](Id|ID)$")
IDENTIFIER_REASON = "it looks like an identifier"
MIN_EXPECTED_TIE_COUNT = 8  # A measurement then has no ties with probability exp(-8).
MIN_RANK_Z_SCORE = 3.5  # From this z-score of correlation with `t`, a rank is not a row counter.
MIN_PRESENT_FRACTION = 0.8  # Above it, missing cells may be ignored in testing a column as a copy.
DATE_SERIAL_RANGE = (29_221, 51_136)  # A spreadsheet's day numbers for 1980 to 2040.


def get_exclusion_reason(column: InputColumn, t: np.ndarray, y: np.ndarray) -> str | None:
    """Return a clause that says why `column` cannot be a covariate, or None if it can.

    Args:
        column: A training column.
        t: The integer index of each row's arm or treatment, or its dose as a float.
        y: The outcomes.
    """
    numbers, unparsed, notation = column.parsed
    codes, distinct = pd.factorize(numbers if unparsed.empty else column.to_labels())
    if t.dtype.kind == "f":
        copies_treatment = unparsed.empty and _is_collinear(numbers, t)
    else:  # If most treatments occur only once, they determine every column.
        copies_treatment = len(distinct) <= t.max() + 1 <= len(t) / 2 and _is_determined(codes, t)
    if copies_treatment:
        return "it is a copy of the treatment, so any effect of its own counts as the treatment's"
    if len(distinct) <= 2:
        copies_outcome = len(np.unique(y)) == 2 and _is_determined(codes, y)
    else:
        copies_outcome = unparsed.empty and _is_collinear(numbers, y)
    if copies_outcome:
        return "it is a copy of the outcome"
    is_numeric = unparsed.empty and notation not in DATE_FORMATS
    if is_identifier(column, column.series.name) or (is_numeric and _is_row_counter(numbers, t, y)):
        return IDENTIFIER_REASON
    return None


def is_identifier(column: pd.Series | InputColumn, name: str) -> bool:
    """Return whether `column` is nearly unique, and is text or has a `name` like `patient_id`."""
    column = to_input_column(column)
    has_id_name = ID_NAME.search(name) is not None
    if pd.api.types.is_numeric_dtype(column.series) and not has_id_name:
        return False
    numbers, unparsed, _ = column.parsed
    # Long integers can be distinct as text and equal in float64.
    is_exact = unparsed.empty and not np.any(np.abs(numbers) > 2**53)
    distinct_count = (pd.Series(numbers) if is_exact else column.to_labels()).nunique()
    if distinct_count <= max(0.8 * len(numbers), 8):
        return False
    is_discrete = not unparsed.empty or np.array_equal(numbers, np.round(numbers), equal_nan=True)
    return (is_discrete and has_id_name) or is_categorical(column)


def may_be_free_text(name: str, reason: str) -> bool:
    """Return whether a column was excluded as an identifier although its `name` is not one's."""
    return reason == IDENTIFIER_REASON and not ID_NAME.search(name)


def _is_row_counter(values: np.ndarray, t: np.ndarray, y: np.ndarray) -> bool:
    """Return whether `values` number the rows, perhaps with gaps, rather than measure anything.

    They must be integers that are too dense to be distinct at random. Such a column is a
    measurement only if it sorts neither `t` nor `y`, and is either a spreadsheet's dates, or a rank
    that is out of order and correlated with `t`.
    """
    if not np.array_equal(values, np.round(values)):
        return False
    order = np.argsort(values)
    span = np.ptp(values) + 1
    is_dense = span == len(values) or len(values) ** 2 / (2 * span) > MIN_EXPECTED_TIE_COUNT
    if not (is_dense and np.all(np.diff(values[order]) > 0)):
        return False
    separates_arms = np.count_nonzero(np.diff(t[order])) < len(np.unique(t)) <= len(t) / 2
    if separates_arms or _is_monotonic(y[order]) or _is_monotonic(t[order]):
        return True
    if DATE_SERIAL_RANGE[0] <= values.min() and values.max() <= DATE_SERIAL_RANGE[1]:
        return False
    z_score = np.corrcoef(values, t)[0, 1] * np.sqrt(len(t))
    return bool(_is_monotonic(values) or abs(z_score) < MIN_RANK_Z_SCORE)


def _is_monotonic(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool(np.all(steps >= 0) or np.all(steps <= 0))


def _is_determined(codes: np.ndarray, keys: np.ndarray) -> bool:
    """Return whether `codes` is a non-constant function of `keys`.

    The code -1, for a missing cell, counts as a value. It may instead be ignored if the other codes
    fill more than `MIN_PRESENT_FRACTION` of the rows.
    """
    all_rows = np.ones(len(codes), bool)
    masks = [all_rows, codes >= 0] if np.mean(codes >= 0) > MIN_PRESENT_FRACTION else [all_rows]
    groups = (pd.Series(codes[mask]).groupby(keys[mask]) for mask in masks)
    return any(group.nunique().max() == 1 and group.first().nunique() > 1 for group in groups)


def _is_collinear(values: np.ndarray, target: np.ndarray) -> bool:
    """Return whether at least half of `values` are finite, and those are linear in `target`."""
    is_finite = np.isfinite(values)
    if is_finite.mean() < 0.5 or np.ptp(target[is_finite]) * np.ptp(values[is_finite]) == 0:
        return False
    return bool(abs(np.corrcoef(values[is_finite], target[is_finite])[0, 1]) > 1 - 1e-6)
