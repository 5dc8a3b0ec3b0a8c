"""The interface of the likelihoods of a non-negative outcome whose mean is `exp(f)`."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmde_jax.data import Dataset, Observations
from cmde_jax.errors import InputError
from cmde_jax.likelihood.base import NEWTON_STEP_COUNT, ArrayPair, Likelihood
from cmde_jax.likelihood.scale_regression import Vector
from cmde_jax.posterior import Normal

MAX_LOG_MEAN = 15.0  # The bound on a log mean's magnitude, which keeps sites finite in float32.
MIN_MEAN = 1e-3  # The lower bound of a mean that divides a residual. The overall mean is 1.
MAX_LOG_MARGIN = 5.0  # The bound on the half-width of a mean's interval on the log scale.


class LogLink(Likelihood):
    """`E[y] = exp(f)`, where `y` is divided by its mean. A subclass defines the variance.

    The score is linear in `y`, so the means are consistent even if that variance is wrong.
    """

    @abc.abstractmethod
    def compute_relative_variance(self, mean: Any) -> Any:
        """Return `Var[y] / E[y]²`, the inverse of the Fisher information of `f`.

        Args:
            mean: Positive expected scaled outcomes, as a NumPy or a JAX array.

        Returns:
            The relative variances.
        """

    def mean(self, latent: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        return jnp.exp(latent)

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean, np.exp(-MAX_LOG_MEAN)))

    def invert_link(self, latent: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(latent, MAX_LOG_MEAN))

    def compute_scaling(self, y: np.ndarray) -> tuple[float, float]:
        if count := np.count_nonzero(y < 0):
            raise InputError(
                f"{type(self).__name__} has a log link and needs a non-negative outcome, but Y is "
                f"negative in {count:,} of {len(y):,} rows (the minimum is {y.min():g}). Recode "
                "those rows, or pass likelihood='auto' or 'gaussian'."
            )
        return 0.0, float(y.mean())

    def compute_sites(self, data: Dataset, cavity: Normal) -> Observations:
        """Linearise the score where it balances the cavity, as Laplace's approximation does.

        The site's precision is the Fisher information times `(y + μ) / 2μ`. That factor has mean 1,
        and limits the step to `2 (y − μ) / (y + μ)`, which approximates `log(y / μ)` within ±2.
        """
        start, variance = jnp.clip(cavity.mean, -MAX_LOG_MEAN, MAX_LOG_MEAN), cavity.variance

        def linearize(latent: Array) -> tuple[Array, Array]:
            mean = _exponentiate(latent)
            return data.y / mean, 1 / self.compute_relative_variance(mean)

        def update_mode(_: Array, mode: Array) -> Array:
            ratio, information = linearize(mode)
            gradient = variance * information * (ratio - 1) - (mode - start)
            return mode + gradient / (1 + variance * information * jnp.maximum((ratio + 1) / 2, 1))

        mode = jax.lax.fori_loop(0, NEWTON_STEP_COUNT, update_mode, start)
        ratio, information = linearize(mode)
        y = mode + 2 * (ratio - 1) / (ratio + 1)
        return Observations(data.x, data.t, y, 2 / (information * (ratio + 1)))

    def compute_expectation(self, mean: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        """Return the posterior median, which the sites calibrate to the outcomes.

        With few positive outcomes, the log-normal mean would reflect only the right tail of the
        normal approximation, which the likelihood itself rules out.
        """
        return self.invert_link(mean)

    def compute_marginal_map(self, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.ones_like(variance), variance / 2

    def compute_slope(self, mean: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        return self.compute_expectation(mean, variance)

    def compute_working_response(self, residuals: np.ndarray, means: np.ndarray) -> ArrayPair:
        means = np.maximum(means, MIN_MEAN)
        return residuals / means, 1 / np.asarray(self.compute_relative_variance(means))

    def estimate_noise(
        self, residuals: np.ndarray, means: np.ndarray, t: np.ndarray | None = None
    ) -> np.ndarray:
        """Add the squared residual of one typical positive outcome to each arm's total.

        In an arm with few positive outcomes, the mean and the squared residuals tend to be too
        small together. The addition becomes negligible as their number grows.
        """
        squares = residuals**2
        event_count = max(np.count_nonzero(residuals + means > 1e-6), 1)
        arm_sizes = len(squares) if t is None else np.bincount(t)[t]
        return squares + squares.sum() / event_count / arm_sizes

    def constrain_means(self, means: np.ndarray, sample_means: np.ndarray) -> np.ndarray:
        """Clip `means` at 0. An arm whose outcomes are all 0 keeps that value."""
        return np.where(sample_means == 0, 0, np.maximum(means, 0))

    def compute_difference_variance(self, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        means = self.invert_link(mean) * [-1, 1]
        return np.einsum("na,nab,nb->n", means, covariance, means)

    def compute_mean_bounds(self, value: Any, margin: Any) -> tuple[Any, Any]:
        """Take the interval as normal on the log scale, so that it is never negative."""
        value = np.maximum(value, 0)
        factor = np.exp(np.minimum(margin / np.maximum(value, 1e-12), MAX_LOG_MARGIN))
        return value / factor, np.maximum(value * factor, value + margin)


def predict_bounded_means(data: Dataset, cavity: Normal, weights: Vector) -> tuple[Vector, Vector]:
    """Return `E[y]` under `cavity`, clipped to the outcomes' range, and the squared residuals."""
    y = jnp.where(weights > 0, data.y, 0)
    means = jnp.where(weights > 0, _exponentiate(cavity.mean), 1)
    means = jnp.maximum(jnp.minimum(means, y.max()), MIN_MEAN)
    return means, (y - means) ** 2


def _exponentiate(latent: Array) -> Array:
    return jnp.exp(jnp.clip(latent, -MAX_LOG_MEAN, MAX_LOG_MEAN))
