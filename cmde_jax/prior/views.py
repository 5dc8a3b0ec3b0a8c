"""Views: fixed transforms of the covariates that precede a network's first layer."""

import abc

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from cmde_jax.prior.trigonometry import cos


class View(struct.PyTreeNode, abc.ABC):
    """A transform of each row. Its array fields are hyperparameters, never trained weights.

    A subclass defines `__call__`, and then works in both engines.
    """

    @abc.abstractmethod
    def __call__(self, x: Float[Array, "*rows columns"]) -> Float[Array, "*rows inputs"]:
        """Transform the last axis of `x`.

        Args:
            x: One row of covariates, or an array of rows.

        Returns:
            The input of the network's first layer, with the same leading axes as `x`.
        """


class Columns(View):
    """A contiguous range of columns, such as one modality. The default is all columns.

    Attributes:
        start: The index of the first column.
        stop: The index after the last column, or None for no upper bound.

    Examples:
        >>> Columns(1, 3)(jnp.array([10.0, 11.0, 12.0, 13.0])).tolist()
        [11.0, 12.0]
    """

    start: int = struct.field(pytree_node=False, default=0)
    stop: int | None = struct.field(pytree_node=False, default=None)

    def __call__(self, x: Float[Array, "*rows columns"]) -> Float[Array, "*rows inputs"]:
        return x[..., self.start : self.stop]


class Chosen(View):
    """Columns selected by index.

    Attributes:
        positions: The indices of the selected columns.
        of: The view to apply first.
    """

    positions: Int[Array, " inputs"]
    of: View = Columns()

    def __call__(self, x: Float[Array, "*rows columns"]) -> Float[Array, "*rows inputs"]:
        return self.of(x)[..., self.positions]


class Scaled(View):
    """Each column multiplied by its own scale, for automatic relevance determination.

    Attributes:
        scales: The scale of each column, which is an inverse length scale.
        of: The view to apply first.

    Examples:
        >>> Scaled(jnp.array([2.0, 0.0]), of=Columns(1))(jnp.array([1.0, 2.0, 3.0])).tolist()
        [4.0, 0.0]
    """

    scales: Float[Array, " inputs"]
    of: View = Columns()

    def __call__(self, x: Float[Array, "*rows columns"]) -> Float[Array, "*rows inputs"]:
        x = self.of(x)
        return x * jnp.broadcast_to(self.scales, x.shape)


class Powers(View):
    """The Hermite polynomials `x`, `x² − 1` and `x³ − 3x` of each column.

    Attributes:
        scales: The scale of each polynomial in each column.
        of: The view to apply first.
    """

    scales: Float[Array, "3 selected"]
    of: View = Columns()

    def __call__(self, x: Float[Array, "*rows columns"]) -> Float[Array, "*rows inputs"]:
        x = self.of(x)
        return Scaled(self.scales.ravel())(jnp.concatenate([x, x**2 - 1, x**3 - 3 * x], axis=-1))


class Projection(View):
    """The linear projection `x @ directions`, which is a bottleneck before the network.

    Attributes:
        directions: The projection matrix, with one direction in each column.
        of: The view to apply first.
    """

    directions: Float[Array, "selected inputs"]
    of: View = Columns()

    def __call__(self, x: Float[Array, "*rows columns"]) -> Float[Array, "*rows inputs"]:
        return jnp.matmul(self.of(x), self.directions, precision="highest")


class _VectorizedView(View):
    """A view that is defined for one row, and vectorised over any leading axes."""

    @abc.abstractmethod
    def _transform_row(self, row: Float[Array, " columns"]) -> Float[Array, " inputs"]: ...

    def __call__(self, x: Float[Array, "*rows columns"]) -> Float[Array, "*rows inputs"]:
        return jnp.vectorize(self._transform_row, signature="(c)->(i)")(x)


class Terms(_VectorizedView):
    """Products of a basis function of one column and a basis function of another.

    Basis function 0 is the constant 1, so that a term can depend on one column. Function 1 is the
    identity. Function `k > 1` is `√2 cos(π (k − 1) sigmoid(1.4 z))`, which has `k − 1` half
    periods across the bulk of a standardised column `z`.

    Attributes:
        columns: The indices of each term's two columns.
        shapes: The indices of each term's two basis functions.
        scales: The scale of each term.
    """

    columns: Int[Array, "inputs 2"]
    shapes: Int[Array, "inputs 2"]
    scales: Float[Array, " inputs"]

    def _transform_row(self, row: Float[Array, " columns"]) -> Float[Array, " inputs"]:
        z = row[self.columns]
        cosines = 2**0.5 * cos(jnp.pi * (self.shapes - 1) * jax.nn.sigmoid(1.4 * z))
        factors = jnp.where(self.shapes > 1, cosines, jnp.where(self.shapes == 1, z, 1))
        return factors[:, 0] * factors[:, 1] * self.scales


class Pairs(_VectorizedView):
    """Interactions: for each pair of columns, the nine products of three basis functions of each.

    The basis functions of a standardised column `z` are the ramp `3 tanh(z / 3)`, the step
    `tanh(2z) / 2` and the Gaussian `exp(−z² / 2) − 0.7`.

    Attributes:
        columns: The indices of each pair's two columns.
        scales: The scale of each pair.
    """

    columns: Int[Array, "pairs 2"]
    scales: Float[Array, " pairs"]

    def _transform_row(self, row: Float[Array, " columns"]) -> Float[Array, " inputs"]:
        z = row[self.columns]
        basis = jnp.stack([3 * jnp.tanh(z / 3), jnp.tanh(2 * z) / 2, jnp.exp(-(z**2) / 2) - 0.7])
        return (basis[:, None, :, 0] * basis[None, :, :, 1] * self.scales[None, None]).ravel()


class Steps(_VectorizedView):
    """Centred and scaled steps from 0 to 1, each where a column crosses a threshold.

    A network on this view is piecewise constant, like a tree, and is insensitive to skew. Each
    step is a linear ramp, so that its threshold has a gradient.

    Attributes:
        columns: The index of each step's column.
        thresholds: The value of that column at the middle of the ramp.
        widths: The width of each ramp.
        means: The value subtracted from each step to centre it.
        scales: The scale of each step.
    """

    columns: Int[Array, " inputs"]
    thresholds: Float[Array, " inputs"]
    widths: Float[Array, " inputs"]
    means: Float[Array, " inputs"]
    scales: Float[Array, " inputs"]

    def _transform_row(self, row: Float[Array, " columns"]) -> Float[Array, " inputs"]:
        z = (row[self.columns] - self.thresholds) / self.widths
        ramps = jnp.where(jnp.abs(z) < 0.5, z + 0.5, z > 0)  # The gradient of `clip` is slower.
        return (ramps - self.means) * self.scales
