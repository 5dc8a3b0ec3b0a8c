"""The dictionary of candidate units that all chains share, and its renewal, on the host."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Int

from cmde_jax.data import take
from cmde_jax.models.arms import ArmHyperprior
from cmde_jax.models.unit_prior import MAX_ORDER, Tokens
from cmde_jax.prior.units import Factors, Shape

CELL_WIDTH, STEP_CELL_WIDTH = 0.4, 0.08  # Typical spacings of the knots in the grid of atoms.
CELL_RATE = 1.3  # A rate between those of a shape's slow and fast atoms.


class Candidates(NamedTuple):
    """Units before they are centred and scaled: `factors` of shape `(units, order)`, and sides."""

    factors: Factors
    sides: Int[np.ndarray, " units"]

    @classmethod
    def create_empty(cls, count: int) -> Self:
        """Return `count` copies of the empty unit."""
        integers, reals = (np.zeros((count, MAX_ORDER), dtype) for dtype in (np.int32, np.float32))
        return cls(Factors(integers, integers, reals, reals), integers[:, 0])

    @classmethod
    def create_lines(cls, columns: Int[np.ndarray, "units order"], sides: Any) -> Self:
        """Return the product of the lines in each row of `columns`, on one or several `sides`."""
        padding = (0, 0), (0, MAX_ORDER - columns.shape[1])
        ones = np.pad(np.ones_like(columns), padding)
        factors = Factors(np.pad(columns, padding), Shape.LINE * ones, 0.0 * ones, 1.0 * ones)
        return cls(factors, np.broadcast_to(sides, len(columns)))

    def compute_tokens(self, hyperprior: ArmHyperprior) -> Tokens:
        """Return the tokens. Units in one cell of the grid of atoms share its probability.

        Otherwise, refining the knots of a unit would raise its prior probability.
        """
        factors = self.factors
        widths = np.where(factors.shapes == Shape.STEP, STEP_CELL_WIDTH, CELL_WIDTH)
        widths[np.isin(factors.shapes, (Shape.LINE, Shape.CUBE))] = np.inf  # These have one atom.
        rates = np.sign(factors.rates) * (1 + (np.abs(factors.rates) > CELL_RATE))
        cells = factors.replace(knots=np.floor(factors.knots / widths + 0.5), rates=rates)
        labels = self._replace(factors=cells).label_duplicates()
        tokens = hyperprior.units.describe_units(hyperprior.atoms, *self)
        log_cell_counts = np.log(np.bincount(labels)[labels])
        return tokens._replace(log_probabilities=tokens.log_probabilities - log_cell_counts)

    def label_duplicates(self) -> Int[np.ndarray, " units"]:
        """Return for each unit the index of the first that equals it, in any order of factors."""
        leaves = [*jax.tree.leaves(self.factors), np.repeat(self.sides[:, None], MAX_ORDER, axis=1)]
        fields = np.where(self.factors.shapes == Shape.CONSTANT, 0.0, leaves)
        ordered = np.take_along_axis(fields, np.lexsort(fields)[None], axis=2)
        first: dict[bytes, int] = {}
        rows = enumerate(ordered.transpose(1, 0, 2))
        return np.array([first.setdefault(row.tobytes(), index) for index, row in rows])


def concatenate_candidates(*parts: Candidates) -> Candidates:
    """Return the units of all `parts`, in order, with the dtypes of the first."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves).astype(leaves[0].dtype), *parts)


def update_dictionary(
    dictionary: Candidates, history: Int[np.ndarray, "sweeps chains slots"], new: Candidates
) -> tuple[Candidates, Int[np.ndarray, "chains slots"]]:
    """Return a dictionary of the same size, and the new indices of the chains' last slots.

    It holds the empty unit at index 0, the units in those slots, the `new` ones, and then the old
    ones by their frequency in `history`. Duplicates are omitted, and empty units are the padding.
    """
    size = len(dictionary.sides)
    active = np.union1d(0, history[-1])
    frequent = np.argsort(-np.bincount(history.ravel(), minlength=size), kind="stable")
    pool = concatenate_candidates(take(dictionary, active), new, take(dictionary, frequent))
    kept = np.unique(pool.label_duplicates())[:size]  # The active units are distinct, and lead.
    renewed = take(pool, np.pad(kept, (0, size - len(kept))))
    return renewed, np.searchsorted(active, history[-1]).astype(np.int32)
