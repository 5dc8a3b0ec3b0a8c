"""The interface of the likelihoods with an identity link and additive noise."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmde_jax.data import Dataset
from cmde_jax.likelihood.base import Likelihood
from cmde_jax.likelihood.scale_regression import ScaleTrend


class LocationScale(Likelihood):
    """`y = f + ε`, where the log scale of `ε` is `log_sd[t] + slopes · asinh(x)`.

    Attributes:
        log_sd: The log scale of the noise in each arm.
        slopes: Its slope in each of the leading columns of `x`, or None for constant noise.
    """

    log_sd: Float[Array | np.ndarray, " arms"]
    slopes: Float[Array, " columns"] | None = None

    def mean(self, latent: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        return latent

    def link(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def compute_scaling(self, y: np.ndarray) -> tuple[float, float]:
        magnitude = np.abs(y).max()  # The squares of `y` itself could overflow or underflow.
        return float(y.mean()), float(magnitude * np.std(y / magnitude))

    def compute_expectation(self, mean: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        return mean

    def compute_slope(self, mean: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        return np.ones_like(mean)

    def compute_difference_variance(self, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        return covariance[:, 0, 0] + covariance[:, 1, 1] - 2 * covariance[:, 0, 1]

    def compute_log_scale(
        self, data: Dataset, prediction: Float[Array, "*batch rows"], trend: ScaleTrend | None
    ) -> Float[Array, "*batch rows"]:
        """Return the log scale of each row's noise.

        Args:
            data: The rows.
            prediction: Each row's expected outcome. It is not differentiated.
            trend: The dependence on `prediction`, or None if the noise has not been fitted.

        Returns:
            The log scales, in the shape of `prediction`.
        """
        log_sd = jnp.asarray(self.log_sd)[data.t]
        term = jnp.zeros_like(log_sd)
        if self.slopes is not None:
            term = jnp.arcsinh(data.x[:, : len(self.slopes)]) @ self.slopes
        if trend is None:
            return jnp.broadcast_to(log_sd + term, prediction.shape)
        relative = trend.apply(data.x, term, jax.lax.stop_gradient(prediction))
        return jnp.broadcast_to(log_sd, prediction.shape) + relative
