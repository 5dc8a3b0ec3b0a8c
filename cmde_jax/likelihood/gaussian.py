"""The likelihood of a real outcome."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float

from cmde_jax.data import Dataset, Observations
from cmde_jax.likelihood.base import RowValues
from cmde_jax.likelihood.location_scale import LocationScale
from cmde_jax.likelihood.scale_regression import (
    ScaleTrend,
    Vector,
    fit_arm_scales,
    fit_scale_regression,
)
from cmde_jax.posterior import Normal


class Gaussian(LocationScale):
    """`y = f + ε`, where the log standard deviation of `ε` is `log_sd[t] + slopes · asinh(x)`.

    Attributes:
        log_sd: The log standard deviation of the noise in each arm.
        slopes: Its slope in each of the leading columns of `x`, or None for constant noise.

    >>> data = Dataset(jnp.zeros((2, 1)), jnp.array([0, 1]), jnp.zeros(2))
    >>> Gaussian(jnp.log(jnp.array([1.0, 2.0]))).noisy(data).noise.round(3).tolist()
    [1.0, 4.0]
    """

    name: ClassVar[str] = "gaussian"
    is_conjugate: ClassVar[bool] = True

    def noisy(self, data: Dataset) -> Observations:
        """Attach each row's noise variance to the data.

        Args:
            data: The rows.

        Returns:
            The observations that an engine conditions on.
        """
        trend = self._get_trend()
        prediction = jnp.full(data.t.shape, 0.0 if trend is None else trend.centre)
        return data.with_noise(jnp.exp(2 * self.compute_log_scale(data, prediction, trend)))

    def log_prob(self, latent: RowValues, data: Dataset) -> RowValues:
        y = jnp.array(data.y, ndmin=latent.ndim)
        log_sd = self.compute_log_scale(data, latent, self._get_trend())
        return -(((y - latent) * jnp.exp(-log_sd)) ** 2) / 2 - log_sd

    def with_noise(self, log_sd: Float[Array, " arms"], slopes: Array | None = None) -> "Gaussian":
        return Gaussian(log_sd, slopes)

    def fit_noise(self, data: Dataset, cavity: Normal, weights: Vector) -> "FittedGaussian":
        """Fit the variance of the residuals, which includes the error of `cavity.mean`."""
        arm_count = len(self.log_sd)
        residuals = jnp.where(weights > 0, data.y - cavity.mean, 0)
        prediction = jnp.where(weights > 0, cavity.mean, 0)
        fit = fit_scale_regression(data, prediction, jnp.abs(residuals), weights, arm_count)
        squares = (residuals * jnp.exp(-fit.log_scale)) ** 2
        log_sd = fit_arm_scales(squares, weights, data.t, arm_count)
        return FittedGaussian(log_sd, fit.slopes, fit.trend)

    def compute_sites(self, data: Dataset, cavity: Normal) -> Observations:
        if (trend := self._get_trend()) is None:
            return self.noisy(data)
        return data.with_noise(jnp.exp(2 * self.compute_log_scale(data, cavity.mean, trend)))

    def _get_trend(self) -> ScaleTrend | None:
        return None


class FittedGaussian(Gaussian):
    """The result of `Gaussian.fit_noise`, whose noise can also depend on the predicted outcome.

    Attributes:
        trend: That dependence. `noisy` evaluates it at the mean prediction.
    """

    trend: ScaleTrend | None = None

    def _get_trend(self) -> ScaleTrend | None:
        return self.trend
