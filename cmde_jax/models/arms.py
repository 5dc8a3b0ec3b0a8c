"""The default hyperprior for a treatment with arms: sparse hidden units, and wide components.

`f(x, t) = μ(x) + τ(x, t)`. The baseline `μ` and the contrast `τ` each have any number of units from
`UnitPrior`, a constant, a linear network, an RBF on a few columns, networks on one learned
projection, and a linear network on each block of a modality's features. A unit of the contrast is
multiplied by one pattern over the arms. Every part of `τ` but its constant can be absent.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.linalg import helmert

from cmde_jax._utils.batching import round_up_coarsely
from cmde_jax._utils.precision import to_float32
from cmde_jax.models.atoms import MAX_ROW_COUNT, Atoms, create_atoms
from cmde_jax.models.config import Rectified, UnitConfig, WideConfig
from cmde_jax.models.unit_prior import UnitPrior
from cmde_jax.prior import Component, Dense, Projection

MIN_COLUMN_COUNT = 32  # Narrower tables are padded with zeros, so that they share compiled code.

Matrix = Float[np.ndarray, "_ _"]


class WideTerm(NamedTuple):
    """A wide component, before its amplitudes are drawn.

    Attributes:
        directions: The projection of the columns that its networks read.
        mixing: The loading of each network on each arm.
        amplitude: The prior of a factor on `mixing`.
        activation: `"cosine"` or `"gelu"`, or None for a linear network.
        width: The width of the hidden layer, if there is one.
        bias: The standard deviation of the first layer's biases.
        is_tied: Whether the networks share one amplitude.
    """

    directions: Matrix
    mixing: Matrix
    amplitude: Rectified
    activation: str | None = None
    width: int = 1
    bias: float = 0.0
    is_tied: bool = True

    @property
    def amplitude_count(self) -> int:
        """The number of hyperparameters."""
        return 1 if self.is_tied else self.mixing.shape[1]

    def build_component(self, amplitudes: np.ndarray) -> Component:
        """Return the component at these `amplitudes`."""
        view, depth = Projection(to_float32(self.directions)), int(self.activation is not None)
        network = Dense(self.activation or "relu", depth, self.width, 1.0, self.bias, view)
        return Component(network, amplitudes * self.mixing)


@dataclass(frozen=True)
class ArmHyperprior:
    """The distribution over the priors of the members. Its arrays are on the host.

    Attributes:
        atoms: The grid of factors of each column of the table.
        units: The prior over a member's units.
        patterns: The loading on each arm of each `Side`.
        loadings: Those of a baseline, and of contrasts that give each difference a variance of 1.
        fixed_terms: The wide components whose directions are not learned.
        unit_config: The constants of the units.
        wide_config: Those of the wide components.
    """

    atoms: Atoms
    units: UnitPrior
    patterns: Matrix
    loadings: tuple[Matrix, Matrix]
    fixed_terms: tuple[WideTerm, ...]
    unit_config: UnitConfig
    wide_config: WideConfig

    @classmethod
    def from_covariates(
        cls,
        x: Matrix,
        block_widths: list[int],
        arm_fractions: np.ndarray,
        unit_config: UnitConfig,
        config: WideConfig,
    ) -> Self:
        """Return the hyperprior over `x`: a table and then any blocks, in a random row order."""
        loadings, contrasts = compute_loadings(arm_fractions), _list_contrasts(arm_fractions)
        patterns = np.vstack([np.zeros((2, len(arm_fractions))), loadings[0].T, contrasts])
        table = x[:MAX_ROW_COUNT, : x.shape[1] - sum(block_widths)]
        atoms = create_atoms(table, count_padded_columns(table.shape[1]))
        units = UnitPrior.from_atoms(atoms, len(contrasts), unit_config)

        width = count_padded_columns(x.shape[1])
        axes, terms = _compute_principal_axes(table, width, config.linear_count), []
        for side, mixing in enumerate(loadings):
            terms += [WideTerm(np.zeros((width, 1)), mixing, config.constants[side], bias=1.0)]
            count = math.ceil(config.linear_count / mixing.shape[1])
            terms += [WideTerm(axes[:, :count], mixing, config.linear[side])]
            for stop, size in zip(np.cumsum(block_widths), block_widths, strict=True):
                count = min(size, math.ceil(config.modality_counts[side] / mixing.shape[1]))
                selection = np.eye(width, count, size - stop - table.shape[1]) * count**0.5
                terms += [WideTerm(selection, mixing, config.modality[side])]
        return cls(atoms, units, patterns, loadings, tuple(terms), unit_config, config)

    @property
    def column_count(self) -> int:
        """The number of columns that the priors read, including the padding."""
        return len(self.fixed_terms[0].directions)

    def list_terms(self, relevance: Matrix, direction: np.ndarray) -> list[WideTerm]:
        """Return all wide components, ending with those of `list_links(direction)`.

        Each side's RBF reads the columns with the largest entries in its row of `relevance`.
        """
        config, smooth = self.wide_config, []
        for mixing, amplitude, values in zip(self.loadings, config.smooth, relevance, strict=True):
            columns = np.argsort(-values, kind="stable")[: config.smooth_count]
            scales = config.smooth_scale * np.sqrt(values[columns] / values[columns].mean())
            directions = (np.arange(self.column_count)[:, None] == columns) * scales
            width = math.ceil(config.smooth_width / mixing.shape[1])
            smooth.append(WideTerm(directions, mixing, amplitude, "cosine", width))
        return [*self.fixed_terms, *smooth, *self.list_links(direction)]

    def list_links(self, direction: np.ndarray) -> list[WideTerm]:
        """Return the components on the learned projection `direction`.

        They are a line on each side, a curve that the arms share, and a curve for each arm alone.
        """
        config, column = self.wide_config, direction[:, None]
        lines = zip(self.loadings, config.link_lines, strict=True)
        shared = WideTerm(
            config.link_scale * column,
            self.loadings[0],
            config.link_curves[0],
            "gelu",
            config.link_width,
            config.link_bias,
        )
        identity = np.eye(len(shared.mixing))
        private = shared._replace(mixing=identity, amplitude=config.link_curves[1], is_tied=False)
        return [*(WideTerm(column, *line) for line in lines), shared, private]


def count_padded_columns(column_count: int) -> int:
    """Return the width to which `column_count` columns are padded with zeros."""
    return round_up_coarsely(column_count, MIN_COLUMN_COUNT)


def compute_loadings(arm_fractions: np.ndarray) -> tuple[Matrix, Matrix]:
    """Return the loadings of a baseline, and of contrasts that average to zero over the rows."""
    basis = helmert(len(arm_fractions)).T / 2**0.5
    return np.ones((len(basis), 1)), basis - arm_fractions @ basis


def _list_contrasts(arm_fractions: np.ndarray) -> Matrix:
    """Return the patterns of each arm against the mean, of it alone, and of all the others."""
    identity = np.eye(len(arm_fractions))
    contrasts = np.vstack([identity - arm_fractions[:, None], identity, 1 - identity])
    return contrasts[1:4] if len(identity) == 2 else contrasts  # The others repeat these.


def _compute_principal_axes(x: Matrix, width: int, count: int) -> Matrix:
    """Return `count` axes in `width` columns, along which `x` has a mean variance of about 1."""
    variances, axes = np.linalg.eigh(np.float64(x.T @ x) / len(x))
    axes = axes[:, ::-1][:, :count] / np.sqrt(variances[-count:].sum() / count + 1e-6)
    return np.pad(axes, ((0, width - len(axes)), (0, count - axes.shape[1])))
