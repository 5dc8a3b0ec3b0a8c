"""The likelihood of a non-negative amount that is often zero."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmde_jax.data import Dataset
from cmde_jax.likelihood.base import RowValues
from cmde_jax.likelihood.log_link import LogLink, predict_bounded_means
from cmde_jax.likelihood.scale_regression import MIN_SCALE, Vector
from cmde_jax.posterior import Normal


class Tweedie(LogLink):
    """The quasi-likelihood of an amount with mean `μ` and variance `dispersion · μ^1.5`.

    Attributes:
        dispersion: The variance of the scaled outcome at a mean of 1. `initialize_parameters` sets
            it to the marginal variance.
    """

    dispersion: Float[Array, ""] | float = 1.0

    name: ClassVar[str] = "tweedie"

    def log_prob(self, latent: RowValues, data: Dataset) -> RowValues:
        y = jnp.array(data.y, ndmin=latent.ndim)
        return -2 * (y * jnp.exp(-latent / 2) + jnp.exp(latent / 2)) / self.dispersion

    def compute_relative_variance(self, mean: Any) -> Any:
        return self.dispersion / mean**0.5

    def initialize_parameters(self, y: np.ndarray) -> "Tweedie":
        _, scale = self.compute_scaling(y)
        return Tweedie(float(np.var(y / scale)))

    def fit_noise(self, data: Dataset, cavity: Normal, weights: Vector) -> "Tweedie":
        """Average the squared Pearson residuals under weights `√μ`, which discount small means."""
        means, squares = predict_bounded_means(data, cavity, weights)
        dispersion = weights @ (squares / means) / (weights @ jnp.sqrt(means))
        return Tweedie(jnp.maximum(dispersion, MIN_SCALE**2))
