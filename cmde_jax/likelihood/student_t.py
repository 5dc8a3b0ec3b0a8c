"""The likelihood of a real outcome with heavy-tailed noise."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jaxtyping import Array, Float

from cmde_jax.data import Dataset, Observations
from cmde_jax.likelihood.base import RowValues
from cmde_jax.likelihood.location_scale import LocationScale
from cmde_jax.likelihood.scale_regression import (
    MIN_SCALE,
    Arms,
    ArmVector,
    ScaleTrend,
    Vector,
    average_by_arm,
    fit_arm_scales,
    fit_scale_regression,
    sum_by_arm,
)
from cmde_jax.posterior import Normal

DEGREES_OF_FREEDOM_RANGE = (2.0, 100.0)
EM_STEP_COUNT = 20
SHIFT_THRESHOLD = 2.5  # A shift of this many standard errors has a posterior probability of 1/2.


class StudentT(LocationScale):
    """`y = f − shift[t] + ε`, where `ε` follows a scaled Student's t distribution.

    The shift makes `f` the mean of the outcome even if the noise is skewed.

    Attributes:
        log_sd: The log scale of the noise in each arm.
        slopes: Its slope in `asinh` of each of the leading columns of `x`, or None.
        trend: Its dependence on the predicted outcome, or None before `fit_noise`.
        degrees_of_freedom: The degrees of freedom of `ε`.
        shift: Each arm's mean minus its location, or None before `fit_noise`.
        shift_variance: The posterior variance of `shift`.
    """

    trend: ScaleTrend | None = None
    degrees_of_freedom: Float[Array, ""] | float = 4.0
    shift: ArmVector | None = None
    shift_variance: ArmVector | None = None

    name: ClassVar[str] = "student_t"

    def log_prob(self, latent: RowValues, data: Dataset) -> RowValues:
        errors = jnp.array(self._shift_outcomes(data), ndmin=latent.ndim) - latent
        log_scale = self.compute_log_scale(data, latent, self.trend)
        return jsp.stats.t.logpdf(errors * jnp.exp(-log_scale), self.degrees_of_freedom) - log_scale

    def with_noise(self, log_sd: ArmVector, slopes: Array | None = None) -> "StudentT":
        return self.replace(log_sd=log_sd, slopes=slopes, trend=None)

    def fit_noise(self, data: Dataset, cavity: Normal, weights: Vector) -> "StudentT":
        """Fit the scale regression, and then the locations, scales and tails of the arms."""
        arm_count, t = len(self.log_sd), data.t
        residuals = jnp.where(weights > 0, data.y - cavity.mean, 0)
        prediction = jnp.where(weights > 0, cavity.mean, 0)
        fit = fit_scale_regression(data, prediction, jnp.abs(residuals), weights, arm_count)
        relative_scales = jnp.exp(fit.log_scale)
        location, log_sd, dof = _fit_arms(residuals, relative_scales, weights, t, arm_count)
        scales = relative_scales * jnp.exp(log_sd[t])
        shift = _estimate_shift(residuals - location[t], scales, dof, weights, t, arm_count)
        return StudentT(log_sd, fit.slopes, fit.trend, dof, *shift)

    def get_shift_variance(self) -> np.ndarray | float:
        return 0.0 if self.shift_variance is None else np.asarray(self.shift_variance)

    def compute_sites(self, data: Dataset, cavity: Normal) -> Observations:
        """Take a Fisher scoring step on a t distribution whose scale includes the cavity's."""
        dof = self.degrees_of_freedom
        variance = jnp.exp(2 * self.compute_log_scale(data, cavity.mean, self.trend))
        errors = self._shift_outcomes(data) - cavity.mean
        step = (dof + 3) * errors / (dof + errors**2 / (variance + cavity.variance))
        noise = ((dof + 3) * variance + 2 * cavity.variance) / (dof + 1)
        # Differentiating the sites' evidence through `step` would drive the scale to 0.
        return Observations(data.x, data.t, cavity.mean + jax.lax.stop_gradient(step), noise)

    def _shift_outcomes(self, data: Dataset) -> Vector:
        return data.y if self.shift is None else data.y + jnp.asarray(self.shift)[data.t]


def _fit_arms(
    residuals: Vector, relative_scales: Vector, weights: Vector, t: Arms, arm_count: int
) -> tuple[ArmVector, ArmVector, Float[Array, ""]]:
    """Return each arm's location and log scale, by EM, and the shared degrees of freedom."""

    def update_parameters(_: Array, state: tuple) -> tuple:
        location, log_scale, dof = state
        errors = (residuals - location[t]) / relative_scales
        z = errors * jnp.exp(-log_scale[t])
        robust = weights * (dof + 1) / (dof + z**2)
        location = average_by_arm(residuals, robust / relative_scales**2, t, arm_count)
        log_scale = fit_arm_scales(errors**2 * (dof + 1) / (dof + z**2), weights, t, arm_count)
        _, scores = jax.jvp(lambda value: jsp.stats.t.logpdf(z, value), (dof,), (dof,))
        step = jnp.clip(weights @ scores / (weights @ scores**2), -0.5, 0.5)
        return location, log_scale, jnp.clip(dof * jnp.exp(step), *DEGREES_OF_FREEDOM_RANGE)

    magnitude = weights @ (jnp.abs(residuals) / relative_scales) / weights.sum()
    location = jnp.zeros(arm_count, weights.dtype)
    initial = location, location + jnp.log(magnitude + MIN_SCALE), jnp.array(4, weights.dtype)
    return jax.lax.fori_loop(0, EM_STEP_COUNT, update_parameters, initial)


def _estimate_shift(
    errors: Vector, scales: Vector, dof: Float[Array, ""], weights: Vector, t: Arms, arm_count: int
) -> tuple[ArmVector, ArmVector]:
    """Return the spike-and-slab posterior mean and variance of each arm's mean of `errors`."""
    shift = average_by_arm(errors, weights, t, arm_count)
    denominators = dof * scales**2 + errors**2
    curvatures = (dof * scales**2 - errors**2) / denominators**2
    # In a small arm the observed curvature can be negative, so half of its expectation bounds it.
    curvature = jnp.maximum(
        average_by_arm(curvatures, weights, t, arm_count),
        average_by_arm(0.5 / ((dof + 3) * scales**2), weights, t, arm_count),
    )
    influence = errors - shift[t] - errors / denominators / curvature[t]
    shares = weights / sum_by_arm(weights, t, arm_count)[t]
    variance = sum_by_arm(jnp.where(weights > 0, shares * influence, 0) ** 2, t, arm_count) + 1e-12
    probability = jax.nn.sigmoid((shift**2 / variance - SHIFT_THRESHOLD**2) / 2)
    return probability * shift, probability * (variance + (1 - probability) * shift**2)
