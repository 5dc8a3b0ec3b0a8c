"""Sparse hidden units: products of a few functions of one column each."""

import enum

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from cmde_jax._utils.types import Leaf
from cmde_jax.prior.trigonometry import cos
from cmde_jax.prior.views import View


class Shape(enum.IntEnum):
    """The functions of `z` that a factor can apply. Model files store these codes."""

    CONSTANT = 0
    LINE = 1
    SQUARE = 2
    CUBE = 3
    STEP = 4
    HINGE = 5
    SMOOTH_HINGE = 6
    SIGMOID = 7
    BUMP = 8
    WAVE = 9


class Factors(struct.PyTreeNode):
    """Functions `shape(rate · (x[column] − knot))`, in arrays of any one shape.

    Attributes:
        columns: The index of each factor's column.
        shapes: The code of its `Shape`.
        knots: The value of the column at which `z` is zero.
        rates: The inverse length scale. A negative rate reflects the function.
    """

    columns: Int[Leaf, "*factors"]
    shapes: Int[Leaf, "*factors"]
    knots: Float[Leaf, "*factors"]
    rates: Float[Leaf, "*factors"]

    def apply(self, values: Float[Array, "*#shape"]) -> Float[Array, "*#shape"]:
        """Return each factor at `values`, which hold its column and broadcast with its fields."""
        z = self.rates * (values - self.knots)
        functions = {
            Shape.LINE: z,
            Shape.SQUARE: z**2,
            Shape.CUBE: z**3,
            Shape.STEP: (z > 0).astype(z.dtype),
            Shape.HINGE: jnp.maximum(z, 0),
            Shape.SMOOTH_HINGE: (z + jnp.sqrt(z**2 + 1)) / 2,
            Shape.SIGMOID: (1 + jnp.tanh(z)) / 2,
            Shape.BUMP: jnp.exp(-(z**2)),
            Shape.WAVE: cos(z),
        }
        result = jnp.ones_like(z)
        for shape, value in functions.items():
            result = jnp.where(self.shapes == shape.value, value, result)
        return result

    def multiply(self, x: Float[Array, "rows columns"]) -> Float[Array, "units rows"]:
        """Return the product over the last axis of these `(units, order)` factors, at each row."""
        transposed = jax.lax.optimization_barrier(x.T)  # Each gather then copies whole rows.
        product = jnp.ones((), x.dtype)
        for position in range(self.columns.shape[1]):
            factor = jax.tree.map(lambda leaf, i=position: leaf[:, i, None], self)
            product = product * factor.apply(transposed[self.columns[:, position]])
        return product


class Units(View):
    """Hidden units, each a centred and scaled product of `Factors`.

    Attributes:
        factors: The factors of each unit, of shape `(units, order)`.
        means: The value that is subtracted from each product.
        scales: The scale of each unit.
    """

    factors: Factors
    means: Float[Leaf, " units"]
    scales: Float[Leaf, " units"]

    def __call__(self, x: Float[Array, "*rows columns"]) -> Float[Array, "*rows units"]:
        return self.evaluate(x.reshape(-1, x.shape[-1])).T.reshape(*x.shape[:-1], -1)

    def evaluate(self, x: Float[Array, "rows columns"]) -> Float[Array, "units rows"]:
        """Return the transpose of the view, which is faster to compute."""
        return (self.factors.multiply(x) - self.means[:, None]) * self.scales[:, None]
