"""An adapter that makes any prior a GPJax kernel."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cmde_jax.prior import Prior

try:
    from gpjax.kernels import AbstractKernel
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("GPJax is not installed. Run: pip install gpjax") from error


class PriorKernel(AbstractKernel):
    """A GPJax kernel over inputs whose last column is the arm, as `with_arms` builds them.

    Attributes:
        prior: The prior. `gpjax.fit` trains its floating-point arrays, such as the mixing matrices
            and scales. It cannot train a prior whose views hold integer indices, such as `Chosen`
            and `Steps`.
    """

    prior: Prior

    def __init__(self, prior: Prior) -> None:
        super().__init__()
        self.prior = jax.tree.map(jnp.asarray, prior)

    def __call__(self, x: Float[Array, " inputs"], y: Float[Array, " inputs"]) -> Float[Array, ""]:
        """Return the prior covariance between the inputs `x` and `y`."""

        def split_arm(row: Array) -> tuple[Array, Array]:
            return row[None, :-1], jax.nn.one_hot(row[-1:].astype(int), self.prior.arms)

        return self.prior.covariance(*split_arm(x), *split_arm(y))[0, 0]


def with_arms(x: Float[Array, "rows columns"], t: Int[Array, " rows"]) -> Float[Array, "rows _"]:
    """Build the inputs of a `PriorKernel`.

    Args:
        x: The covariates.
        t: The index of each row's arm.

    Returns:
        `x` with `t` appended as the last column.
    """
    return jnp.column_stack([x, t])
