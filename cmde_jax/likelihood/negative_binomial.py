"""The likelihood of a count."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmde_jax.data import Dataset
from cmde_jax.likelihood.base import RowValues
from cmde_jax.likelihood.log_link import LogLink, predict_bounded_means
from cmde_jax.likelihood.scale_regression import Vector
from cmde_jax.posterior import Normal

REWEIGHTING_STEP_COUNT = 4


class NegativeBinomial(LogLink):
    """A count with mean `μ` and variance `μ + overdispersion · μ²`.

    Attributes:
        overdispersion: The excess relative variance, which is 0 for the Poisson distribution.
        unit: The scaled outcome of a count of 1. `initialize_parameters` sets both fields.
    """

    overdispersion: Float[Array, ""] | float = 0.0
    unit: Float[Array, ""] | float = 1.0

    name: ClassVar[str] = "negative_binomial"

    def log_prob(self, latent: RowValues, data: Dataset) -> RowValues:
        counts = jnp.array(data.y, ndmin=latent.ndim) / self.unit
        size = 1 / jnp.maximum(self.overdispersion, 1e-9)
        log_odds = latent - jnp.log(self.unit * size)
        return counts * latent - (counts + size) * jax.nn.softplus(log_odds)

    def compute_relative_variance(self, mean: Any) -> Any:
        return self.unit / mean + self.overdispersion

    def initialize_parameters(self, y: np.ndarray) -> "NegativeBinomial":
        _, scale = self.compute_scaling(y)
        return NegativeBinomial(max(float(np.var(y / scale)) - 1 / scale, 0.0), 1 / scale)

    def fit_noise(self, data: Dataset, cavity: Normal, weights: Vector) -> "NegativeBinomial":
        """Regress the variance in excess of the Poisson's on `μ²`, by reweighted least squares."""
        means, squares = predict_bounded_means(data, cavity, weights)

        def update_overdispersion(_: Array, overdispersion: Array) -> Array:
            precisions = weights / (self.unit + overdispersion * means) ** 2
            excess = precisions @ (squares - self.unit * means)
            return jnp.maximum(excess / (precisions @ means**2), 0)

        initial = jnp.ones((), means.dtype)
        overdispersion = jax.lax.fori_loop(
            0, REWEIGHTING_STEP_COUNT, update_overdispersion, initial
        )
        return NegativeBinomial(overdispersion, jnp.asarray(self.unit, means.dtype))
