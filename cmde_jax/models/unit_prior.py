"""The prior over a member's hidden units, as a set of Pólya urns.

A member has a fixed number of slots. Each holds one unit, or the empty unit. A unit is described by
*tokens*: its kind, the level of its scale, its side, and the column and shape of each factor. Each
token is drawn from an urn, whose probabilities have a Dirichlet prior. So a member learns how many
units of each kind it needs, and which columns and shapes matter. The contrast's kinds have
small prior counts, so a member can have no unit there.
"""

import enum
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int
from scipy.linalg import block_diag

from cmde_jax._utils.types import Leaf
from cmde_jax.models.atoms import Atoms
from cmde_jax.models.config import UnitConfig
from cmde_jax.prior.units import Factors, Shape

MAX_ORDER = 3  # The factors of a unit.


class Side(enum.IntEnum):
    """What multiplies a unit. The sides from `CONTRAST` upwards are patterns over the arms."""

    EMPTY = 0
    DIRECTION = 1  # The unit is a column's weight in the learned projection.
    BASELINE = 2
    CONTRAST = 3


class Tokens(NamedTuple):
    """The description of some units.

    Attributes:
        indices: Each unit's tokens, apart from its level. The first is its kind.
        first_levels: The token of its lowest level. Those of the other levels follow it.
        log_probabilities: The log probability of its knots and rates, given its tokens.
    """

    indices: Int[Leaf, "units tokens"]
    first_levels: Int[Leaf, " units"]
    log_probabilities: Float[Leaf, " units"]


class UnitPrior(struct.PyTreeNode):
    """The urns.

    Attributes:
        concentrations: The prior count of each token.
        membership: 1 where a token belongs to an urn, and else 0.
        starts: The first token of the levels, the sides, the shapes and the columns. The kinds
            start at 0. The last token is alone in its urn, so it is certain, and serves as padding.
    """

    concentrations: Float[Leaf, " tokens"]
    membership: Float[Leaf, "urns tokens"]
    starts: tuple[int, ...] = struct.field(pytree_node=False)

    @classmethod
    def from_atoms(cls, atoms: Atoms, contrast_count: int, config: UnitConfig) -> Self:
        """Return the urns for the columns of `atoms`, and for `contrast_count` patterns."""
        kinds = np.array([config.empty_count, config.direction_count, *config.kind_counts])
        levels = [np.array(config.level_counts)] * len(kinds)
        sides = np.full(contrast_count, config.side_count / contrast_count)
        is_varying = np.asarray(atoms.is_valid).any(axis=1)
        columns = config.column_count * is_varying / max(is_varying.sum(), 1) + 1e-20
        urns: list = [kinds, *levels, sides, np.array(config.shape_counts), columns, np.ones(1)]
        stops = np.cumsum([len(urn) for urn in urns]).tolist()
        membership = block_diag(*map(np.ones_like, urns))
        return cls(np.concatenate(urns), membership, (stops[0], *stops[-5:-2]))

    @property
    def level_count(self) -> int:
        """The number of levels of a unit's scale."""
        return (self.starts[1] - self.starts[0]) // self.starts[0]

    def describe_units(
        self, atoms: Atoms, factors: Factors, sides: Int[np.ndarray, " units"]
    ) -> Tokens:
        """Return the tokens of the units with these `factors` and `sides`, on the host."""
        level_start, side_start, shape_start, column_start = self.starts
        padding = len(self.concentrations) - 1
        is_used, is_contrast = factors.shapes != Shape.CONSTANT, sides >= Side.CONTRAST
        is_line = find_lines(factors)
        kinds = Side.BASELINE + (MAX_ORDER + 1) * is_contrast + ~is_line * is_used.sum(axis=1)
        kinds = np.where(sides < Side.BASELINE, sides, kinds)
        is_factor, is_binary = is_used & ~is_line[:, None], atoms.is_binary[factors.columns]
        has_shape = is_factor & ~is_binary
        indices = [
            kinds,
            np.where(is_contrast, side_start + sides - Side.CONTRAST, padding),
            np.where(has_shape, shape_start + factors.shapes - Shape.LINE, padding),
            np.where(is_used, column_start + factors.columns, padding),
        ]
        # Every distinct ordering of its factors gives the same unit.
        codes = factors.columns * len(Shape) + factors.shapes
        repeats = np.tril(codes[:, :, None] == codes[:, None]).sum(axis=2)
        orderings = np.log(np.where(is_used, is_used.cumsum(axis=1) / repeats, 1))
        knots = atoms.log_probabilities[factors.columns, factors.shapes]
        knots = knots - np.log(2) * (
            is_factor & is_binary
        )  # Its line and its steps share the mass.
        first_levels = level_start + kinds * self.level_count
        return Tokens(np.column_stack(indices), first_levels, np.sum(knots + orderings, axis=1))

    def count_tokens(self, indices: Int[Array, "..."]) -> Float[Array, " tokens"]:
        """Return how often each token occurs in `indices`."""
        is_equal = indices.reshape(-1, 1) == jnp.arange(len(self.concentrations))[None]
        return is_equal.sum(axis=0, dtype=self.concentrations.dtype)

    def predict_tokens(self, counts: Float[Array, " tokens"]) -> Float[Array, " tokens"]:
        """Return the log probability of drawing each token next, after `counts` earlier draws."""
        counts = counts + self.concentrations
        totals = jnp.sum(self.membership * counts[None], axis=1, keepdims=True)
        return jnp.log(counts / jnp.sum(self.membership * totals, axis=0))

    def count_usage(self, indices: Int[np.ndarray, "..."], member_count: int) -> tuple:
        """Return the mean count of each `Shape` and of each column, plus its prior count."""
        counts = np.bincount(indices.ravel(), minlength=len(self.concentrations)) / member_count
        shapes, columns = np.split(counts + self.concentrations, [*self.starts[2:], -1])[1:3]
        return np.append(1, shapes), columns


def find_lines(factors: Factors) -> Bool[np.ndarray, " units"]:
    """Return whether each unit is linear in one column."""
    return np.sum(factors.shapes, axis=1) == Shape.LINE
