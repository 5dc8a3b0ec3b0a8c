"""The pytrees of arrays that the functional core takes as data."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

Tree = TypeVar("Tree")

# One row of covariates, a matrix of them, and a second matrix with its own row count.
Row = Float[Array, " columns"]
Rows = Float[Array, "rows columns"]
OtherRows = Float[Array, "other_rows columns"]


class Dataset(struct.PyTreeNode):
    """The rows of a study.

    Attributes:
        x: The covariates.
        t: The index of the arm that each row received, counted from 0.
        y: The outcomes.
    """

    x: Rows
    t: Int[Array, " rows"]
    y: Float[Array, " rows"]

    @classmethod
    def from_numpy(cls, x: Any, t: Any, y: Any) -> "Dataset":
        """Build a dataset of NumPy arrays, which can be sliced and padded without compilation.

        This is the constructor without its static types, which ask for JAX arrays.

        Args:
            x: The covariates.
            t: The index of the arm that each row received.
            y: The outcomes.

        Returns:
            A dataset that holds the arrays unchanged.
        """
        return cls(x, t, y)

    def with_noise(self, variance: Float[Array, "*#rows"] | float) -> "Observations":
        """Treat each outcome as the latent function plus Gaussian noise.

        Args:
            variance: The noise variance, as a scalar or one value for each row.

        Returns:
            The observations that an engine conditions on.
        """
        return Observations(self.x, self.t, self.y, variance * jnp.ones_like(self.y))


class Observations(struct.PyTreeNode):
    """Gaussian observations `y = f(x, t) + ε` of the latent function: the input of an engine.

    Attributes:
        x: The covariates.
        t: The index of the arm that each row received, counted from 0.
        y: The observed values.
        noise: The variance of `ε` in each row.
    """

    x: Rows
    t: Int[Array, " rows"]
    y: Float[Array, " rows"]
    noise: Float[Array, " rows"]


def take(tree: Tree, index: Int[Array | np.ndarray, "..."] | slice | int) -> Tree:
    """Index the first axis of every array in a pytree.

    Args:
        tree: A pytree of arrays, such as a `Dataset`.
        index: An integer, a slice, or an array of indices.

    Returns:
        A pytree of the same structure, with `leaf[index]` for each leaf.

    Examples:
        >>> take({"x": np.eye(3), "y": np.arange(3)}, slice(1, None))["y"].tolist()
        [1, 2]
    """
    return jax.tree.map(lambda leaf: leaf[index], tree)


def validate_shapes(data: Dataset | Observations) -> None:
    """Raise `ValueError` if a field of `data` would broadcast, such as `y` of shape `(rows, 1)`."""
    shapes = {name: value.shape for name, value in vars(data).items()}
    if data.x.ndim != 2 or any(shapes[name] != data.x.shape[:1] for name in shapes.keys() - {"x"}):
        raise ValueError(
            "Expected x of shape (rows, columns) and the other fields of shape (rows,), but got "
            f"{shapes}. Flatten a column vector with .ravel()."
        )
