"""Validate and encode the training covariates."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cmde_jax._utils.memory import get_free_host_memory
from cmde_jax.errors import InputError, InputWarning
from cmde_jax.models.arms import count_padded_columns
from cmde_jax.preprocessing.containers import has_column_names, to_frame
from cmde_jax.preprocessing.parsing import InputColumn
from cmde_jax.preprocessing.table.encoder import ParsedTable, TableEncoder, fit_column
from cmde_jax.preprocessing.table.exclusion import get_exclusion_reason, may_be_free_text
from cmde_jax.preprocessing.table.fixed_effects import add_fixed_effects
from cmde_jax.preprocessing.table.residual_checks import convert_integer_codes, validate_free_text

MAX_COLUMN_COUNT = 3000  # After categorical columns are expanded to indicators.
BYTES_PER_CELL = 24  # A fit holds about six float32 copies of the table.

Covariates = tuple[TableEncoder, ParsedTable]


def read_covariates(
    X: Any, t: np.ndarray, y: np.ndarray, name: str = "X", max_column_count: int = MAX_COLUMN_COUNT
) -> Covariates:
    """Fit an encoder to the training covariates, parsing each column once.

    A column that copies the treatment or the outcome, or identifies the rows, is excluded with an
    `InputWarning`.

    Args:
        X: The covariates, as `resolve_arguments` returns them, or None.
        t: The integer index of each row's arm or treatment, or its dose as a float.
        y: The outcomes.
        name: The name of `X` in error messages.
        max_column_count: The maximum number of columns, both before and after encoding.

    Returns:
        The encoder and the parsed training rows, which `encode_covariates` completes.
    """
    frame = pd.DataFrame(index=range(len(y))) if X is None else to_frame(X, name)
    _validate_size(len(frame), frame.shape[1], name, max_column_count)
    columns, values, excluded = [], [], []
    for _, series in frame.items():
        column = InputColumn(series)  # Its cache is freed before the next column is parsed.
        if reason := get_exclusion_reason(column, t, y):
            excluded.append((column, reason))
        elif column_encoder := fit_column(column):
            columns.append(column_encoder)
            values.append(column_encoder.read(column))
    table = ParsedTable(tuple(columns), tuple(values), len(frame))
    table = convert_integer_codes(table, frame, t, y)
    encoder = TableEncoder(tuple(frame.columns), X is None or has_column_names(X), table.columns)
    _validate_size(len(frame), encoder.width, f"{name}, with a column per level,", max_column_count)
    for column, reason in excluded:
        if may_be_free_text(column.series.name, reason):
            validate_free_text(column, table, t, y)
        message = f"Column {column.series.name!r} is left out: {reason}."
        warnings.warn(message, InputWarning, stacklevel=6)
    return encoder, table


def encode_covariates(
    tables: Sequence[Covariates], treatment: np.ndarray, groups: np.ndarray | None = None
) -> tuple[list[TableEncoder], list[np.ndarray]]:
    """Add fixed effects, estimated jointly over all of `tables`, and encode the training rows.

    Args:
        tables: Results of `read_covariates` for the same rows.
        treatment: Numeric features of each row's treatment, of shape `(row_count, feature_count)`.
        groups: Each row's cluster, if the rows are clustered.

    Returns:
        The final encoder of each of `tables`, and the matrix of each.
    """
    columns = tuple(column for _, table in tables for column in table.columns)
    values = tuple(column for _, table in tables for column in table.values)
    joint = add_fixed_effects(ParsedTable(columns, values, len(treatment)), treatment, groups)
    offsets = np.cumsum([0] + [len(table.columns) for _, table in tables])
    parts = [joint.select_columns(range(*bounds)) for bounds in itertools.pairwise(offsets)]
    pairs = zip(tables, parts, strict=True)
    encoders = [replace(encoder, columns=part.columns) for (encoder, _), part in pairs]
    return encoders, [part[:] for part in parts]


def _validate_size(row_count: int, column_count: int, subject: str, max_column_count: int) -> None:
    """Raise if the table that `subject` names has too many columns, or would not fit in memory."""
    if column_count > max_column_count:
        raise InputError(
            f"{subject} has {column_count:,} columns, and the limit is {max_column_count:,}. "
            "Select fewer, or pass their principal components."
        )
    if (free_bytes := get_free_host_memory()) <= 0:
        raise InputError("The memory limit leaves no room for a fit. Raise it by at least 1 GB.")
    required_bytes = BYTES_PER_CELL * row_count * count_padded_columns(column_count)
    if required_bytes > free_bytes:
        raise InputError(
            f"{subject} has {row_count:,} rows of {column_count:,} columns. A fit needs about "
            f"{required_bytes / 1e9:.1f} GB, and {free_bytes / 1e9:.1f} GB are free. Raise the "
            "memory limit, or use fewer columns or a sample of the rows."
        )
