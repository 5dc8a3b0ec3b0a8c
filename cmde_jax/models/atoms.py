"""The grid of factors that a column offers to hidden units, and the column's histogram bins."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from cmde_jax._utils.types import Leaf
from cmde_jax.prior.units import Factors, Shape

BIN_COUNT = 48  # The steps of the grid lie between these bins.
MAX_ROW_COUNT = 20_000  # The leading rows whose quantiles place the bins and the knots.
KNOT_QUANTILES = np.linspace(0.04, 0.96, 9)
# The rates of each shape that is placed at every knot, for a standardised column.
RATES = {
    Shape.SQUARE: (1.0,),
    Shape.HINGE: (1.0, -1.0),
    Shape.SMOOTH_HINGE: (1.0, -1.0),
    Shape.SIGMOID: (0.8, -0.8, 2.2, -2.2),
    Shape.BUMP: (0.7, 1.4),
    Shape.WAVE: (1.2, 2.4),
}


class Atoms(NamedTuple):
    """The factors on each column's grid.

    Attributes:
        factors: The factors, of shape `(columns, atoms)`.
        is_valid: False for a factor that repeats another, or that the column's values preclude.
        log_probabilities: The log probability of one valid factor, given its column and shape.
        edges: The upper edge of each bin but the last. Unused edges are infinite.
        centres: The mean value in each bin.
        is_continuous: Whether a column has more distinct values than bins.
        is_binary: Whether it has at most two.
    """

    factors: Factors
    is_valid: Bool[Leaf, "columns atoms"]
    log_probabilities: Float[Leaf, "columns shapes"]
    edges: Float[Leaf, "columns edges"]
    centres: Float[Leaf, "columns bins"]
    is_continuous: Bool[Leaf, " columns"]
    is_binary: Bool[Leaf, " columns"]


def create_atoms(x: Float[np.ndarray, "rows columns"], column_count: int) -> Atoms:
    """Return the grids of `x`, padded to `column_count` columns. Its rows are in a random order."""
    parts = [_create_column_atoms(values) for values in x[:MAX_ROW_COUNT].T]
    parts += [_create_column_atoms(np.zeros(1))] * (column_count - len(parts))
    shapes, knots, rates, *others = map(np.stack, zip(*parts, strict=True))
    columns = np.broadcast_to(np.arange(column_count)[:, None], shapes.shape)
    return Atoms(Factors(columns, shapes, knots, rates), *others)


def _create_column_atoms(values: np.ndarray) -> tuple:
    """Return the fields of `Atoms` for one column, starting with those of its `Factors`."""
    distinct = np.unique(values)
    cuts = (distinct[1:] + distinct[:-1]) / 2
    if is_continuous := len(distinct) > BIN_COUNT:
        quantiles = np.quantile(values, np.arange(1, BIN_COUNT) / BIN_COUNT, method="lower")
        cuts = cuts[np.unique(np.searchsorted(cuts[:-1], quantiles))]
    bins = np.searchsorted(cuts, values)
    centres = np.bincount(bins, values, BIN_COUNT) / np.bincount(bins, minlength=BIN_COUNT).clip(1)
    edges = np.pad(cuts, (0, BIN_COUNT - 1 - len(cuts)), constant_values=np.inf)

    quantiles = np.quantile(values, KNOT_QUANTILES)
    is_new_knot = (np.diff(quantiles, prepend=-np.inf) > 0) & (len(distinct) > 2)
    blocks: list[tuple] = [(Shape.LINE, [0.0], 1.0, [len(distinct) > 1])]
    blocks += [(Shape.CUBE, [0.0], 1.0, [len(distinct) > 3])]
    blocks += [(Shape.STEP, np.nan_to_num(edges, posinf=0), r, edges < np.inf) for r in (1, -1)]
    blocks += [(shape, quantiles, r, is_new_knot) for shape in RATES for r in RATES[shape]]
    shapes, knots, rates, is_valid = map(
        np.concatenate, zip(*(np.broadcast_arrays(*block) for block in blocks), strict=True)
    )
    log_probabilities = -np.log(np.bincount(shapes, is_valid, len(Shape)).clip(1))
    is_binary = len(distinct) <= 2
    return (
        shapes,
        knots,
        rates,
        is_valid,
        log_probabilities,
        edges,
        centres,
        is_continuous,
        is_binary,
    )
