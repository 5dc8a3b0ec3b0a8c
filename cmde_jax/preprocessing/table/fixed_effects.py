"""Adjust for categorical columns with too many levels for one indicator each.

The treatment is regressed on the other covariates and on an indicator for every level. Each level's
coefficient then becomes a covariate. By the Frisch-Waugh-Lovell theorem, a linear model of the
outcome with that covariate has the same treatment coefficient as one with all the indicators
(Mundlak, 1978). The cost is linear in the rows, however many levels there are.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsmr

from cmde_jax.errors import InputError
from cmde_jax.preprocessing.table.encoder import MAX_INDICATOR_COUNT, CategoricalColumn, ParsedTable

# From this many levels, a sparse prior shrinks their indicators enough to leave confounding.
MIN_LEVEL_COUNT = 21


def add_fixed_effects(
    table: ParsedTable, treatment: np.ndarray, groups: np.ndarray | None
) -> ParsedTable:
    """Return `table` with `CategoricalColumn.features` set on each column of many levels.

    Args:
        table: The training rows.
        treatment: Numeric features of each row's treatment, of shape `(row_count, feature_count)`.
        groups: Each row's cluster, if the rows are clustered.

    Raises:
        InputError: If `treatment` is constant within the levels of a column, and `groups` is not.
    """
    columns, values = list(table.columns), list(table.values)
    selected = {}
    for index, column in enumerate(columns):
        if not isinstance(column, CategoricalColumn) or len(column.all_levels) < MIN_LEVEL_COUNT:
            continue
        if not _is_constant_within_levels(treatment, values[index]):
            selected[index] = column
        # If the clusters contain the levels, the variance of an average allows for their effects.
        elif groups is None or not _is_constant_within_levels(groups, values[index]):
            raise InputError(
                f"The treatment never varies within a level of column {column.name!r}, so its "
                "effect cannot be separated from those of the levels. Remove the column from "
                "the covariates. If the treatment has arms that whole levels were assigned to, "
                "also pass it as groups= in Python, or --groups on the command line."
            )
    if not selected:
        return table
    x = table.select_columns([i for i in range(len(columns)) if i not in selected])[:]
    effects = _regress_on_levels(x, [values[index] for index in selected], treatment)
    for (index, column), level_effects in zip(selected.items(), effects, strict=True):
        columns[index], values[index] = _attach_effects(column, values[index], level_effects)
    return replace(table, columns=tuple(columns), values=tuple(values))


def _is_constant_within_levels(values: np.ndarray, codes: np.ndarray) -> bool:
    """Return whether all rows with equal `codes` have equal `values`."""
    first_rows = np.unique(codes, return_index=True)[1]
    return np.array_equal(values, values[first_rows[codes]])


def _regress_on_levels(
    x: np.ndarray, codes: list[np.ndarray], treatment: np.ndarray
) -> list[np.ndarray]:
    """Return each column's level coefficients in a least-squares fit of `treatment`.

    The coefficients of `x` have a ridge penalty equal to its width, so that a wide `x` cannot
    interpolate the treatment. Those of the levels are unpenalised.
    """
    row_count, width = x.shape
    counts = [np.bincount(column) for column in codes]
    rows = np.arange(row_count)
    blocks = [sparse.csr_array((np.bincount(c)[c] ** -0.5, (rows, c))) for c in codes]
    indicators = sparse.hstack(blocks, format="csr")
    # With columns of unit norm, the iteration count does not depend on the row count.
    scaled = x / np.sqrt(row_count)
    penalty = np.sqrt(width / row_count)

    def matvec(b: np.ndarray) -> np.ndarray:
        return np.append(scaled @ b[:width] + indicators @ b[width:], penalty * b[:width])

    def rmatvec(r: np.ndarray) -> np.ndarray:
        data_rows, penalty_rows = r[:row_count], r[row_count:]
        return np.append(data_rows @ scaled + penalty * penalty_rows, data_rows @ indicators)

    design = LinearOperator((row_count + width, width + indicators.shape[1]), matvec, rmatvec)
    targets = np.pad(treatment - treatment.mean(axis=0), ((0, width), (0, 0)))
    solutions = np.column_stack([lsmr(design, t, atol=1e-10, btol=1e-10)[0] for t in targets.T])
    parts = np.split(solutions[width:], np.cumsum([len(count) for count in counts])[:-1])
    return [part / np.sqrt(count)[:, None] for part, count in zip(parts, counts, strict=True)]


def _attach_effects(
    column: CategoricalColumn, codes: np.ndarray, effects: np.ndarray
) -> tuple[CategoricalColumn, np.ndarray]:
    """Return `column` with its levels sorted by descending frequency, and the matching `codes`."""
    counts = np.bincount(codes)
    order = np.argsort(-counts, kind="stable")
    levels = np.array(column.all_levels, object)[order]
    fractions = counts[order] / len(codes)
    indicator_count = np.sum(fractions > 1 / MAX_INDICATOR_COUNT)
    effects = effects[order] - fractions @ effects[order]
    # Rounding removes the solver's dependence on the order of the rows.
    effects = np.round(effects / (np.sqrt(fractions @ effects**2) + 1e-3), 4)
    ranks = np.linspace(-np.sqrt(3), np.sqrt(3), len(levels))
    column = replace(
        column,
        levels=tuple(levels[:indicator_count]),
        fractions=tuple(fractions[:indicator_count]),
        other_levels=tuple(levels[indicator_count:]),
        features=np.column_stack([ranks, effects]),
    )
    return column, np.argsort(order).astype(np.int32)[codes]
