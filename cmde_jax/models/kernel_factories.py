"""Sparse scales, views and networks of the hyperprior for structured treatments."""

import math
from statistics import NormalDist

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cmde_jax.prior import Columns, Dense, Powers, View

ACTIVE_COLUMN_COUNT, MAX_ACTIVE_FRACTION = 2.5, 0.3  # The prior's expectations.
NOISE_SLOPE_SD = 0.06  # In a table of at most 10 columns. It falls as the root of any more.
POWER_SCALES = ((0.3,), (0.05,))  # Those of a square and of a cube, relative to a line.

Values = Float[Array, "*batch"]
ColumnValues = Float[Array, " columns"]


def compute_sparse_scales(z: Values, column_count: int, sharpness: float = 2.2) -> Values:
    """Return column scales from a continuous spike-and-slab prior, given standard normal `z`.

    `sharpness` is that of the softplus. The scales cancel the first layer's `1/√fan_in`.
    """
    fraction = min(MAX_ACTIVE_FRACTION, ACTIVE_COLUMN_COUNT / column_count)
    threshold = 0.2 - NormalDist().inv_cdf(fraction)
    return compute_softplus(z - threshold, sharpness) * math.sqrt(column_count)


def compute_noise_slopes(trend: Float[Array, ""], z: ColumnValues) -> ColumnValues:
    """Return the slopes of the noise's log sd, from their log scale `trend` and a normal `z`."""
    return NOISE_SLOPE_SD * jnp.exp(trend) * math.sqrt(10 / max(len(z), 10)) * z


def compute_softplus(z: Values, sharpness: float) -> Values:
    """Return a smooth `max(z, 0)`, which approaches it as `sharpness` grows."""
    return jax.nn.softplus(sharpness * z) / sharpness


def build_polynomial_view(slopes: ColumnValues, z: Float[Array, "2 columns"], base: View) -> Powers:
    """Return the inputs of `base` times `slopes`, with sparser and smaller squares and cubes."""
    scales = compute_sparse_scales(z - 0.2, len(slopes), 3.0) * jnp.array(POWER_SCALES, z.dtype)
    return Powers(jnp.vstack([slopes, scales]) * 3**0.5, base)  # The fan-in has tripled.


def build_linear(view: View) -> Dense:
    """Return a linear network on `view`, with no intercept."""
    return Dense(depth=0, bias_std=0.0, view=view)


def build_rbf(view: View, width: int) -> Dense:
    """Return a network on `view` whose kernel is the RBF."""
    return Dense("cosine", width=width, bias_std=0.0, view=view)


def build_constant() -> Dense:
    """Return a network whose output is one standard normal constant."""
    return Dense(depth=0, weight_std=0.0, bias_std=1.0, view=Columns(0, 1))
