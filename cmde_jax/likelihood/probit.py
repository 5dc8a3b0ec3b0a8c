"""The likelihood of a binary outcome."""

from typing import Any, ClassVar

import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import log_ndtr, ndtr, ndtri

from cmde_jax.data import Dataset, Observations
from cmde_jax.errors import InputError
from cmde_jax.likelihood.base import ArrayPair, Likelihood, RowValues, parameterize_difference
from cmde_jax.posterior import Normal

ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)


class Probit(Likelihood):
    """`P(y = 1) = Φ(f)`, where `Φ` is the standard normal distribution function."""

    name: ClassVar[str] = "probit"
    has_risk_ratio: ClassVar[bool] = True

    def log_prob(self, latent: RowValues, data: Dataset) -> RowValues:
        return jsp.special.log_ndtr((2 * jnp.array(data.y, ndmin=latent.ndim) - 1) * latent)

    def mean(self, latent: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        return jsp.special.ndtr(latent)

    def link(self, mean: np.ndarray) -> np.ndarray:
        return ndtri(np.clip(mean, 1e-9, 1 - 1e-9))  # The clip keeps the result finite.

    def invert_link(self, latent: np.ndarray) -> np.ndarray:
        return ndtr(latent)

    def compute_scaling(self, y: np.ndarray) -> tuple[float, float]:
        if (count := len(np.unique(y))) != 2:
            raise InputError(
                f"Probit needs an outcome with two values, but Y has {count:,}. Recode Y, or pass "
                "likelihood='auto'."
            )
        return float(y.min()), float(np.ptp(y))

    def compute_sites(self, data: Dataset, cavity: Normal) -> Observations:
        sign = 2 * data.y - 1
        scale = jnp.sqrt(1 + cavity.variance)
        z = jnp.clip(sign * cavity.mean / scale, -6, 4.5)  # Beyond this, the noise overflows.
        hazard = jnp.exp(jsp.stats.norm.logpdf(z) - jsp.stats.norm.logcdf(z))
        y = cavity.mean + sign * scale / (z + hazard)
        noise = scale**2 / (hazard * (z + hazard)) - cavity.variance
        return Observations(data.x, data.t, y, noise)

    def compute_expectation(self, mean: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        return ndtr(mean / np.sqrt(1 + variance))

    def compute_slope(self, mean: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        return np.exp(-(mean**2) / (1 + variance) / 2) / np.sqrt(2 * np.pi * (1 + variance))

    def compute_marginal_map(self, variance: np.ndarray) -> tuple[np.ndarray, float]:
        return np.sqrt(1 + variance), 0.0

    def compute_working_response(self, residuals: np.ndarray, means: np.ndarray) -> ArrayPair:
        means = np.clip(means, 1e-3, 1 - 1e-3)  # A rarer event would dominate the residuals.
        residuals, slopes = super().compute_working_response(residuals, means)
        return residuals, slopes**2 / (means * (1 - means))

    def estimate_noise(
        self, residuals: np.ndarray, means: np.ndarray, t: np.ndarray | None = None
    ) -> np.ndarray:
        """Average in the Bernoulli variance: residuals vanish in an arm with no events."""
        return (residuals**2 + means * (1 - means)) / 2

    def constrain_means(self, means: np.ndarray, sample_means: np.ndarray) -> np.ndarray:
        """Clip `means` to probabilities. An arm whose outcomes are all equal keeps that value."""
        return np.where(np.isin(sample_means, (0, 1)), sample_means, np.clip(means, 0, 1))

    def compute_difference_bounds(self, value: Any, margin: Any) -> tuple[Any, Any]:
        """Take the interval as normal on the `atanh` scale, so that it stays within ±1."""
        value = np.clip(value, -1 + 1e-12, 1 - 1e-12)
        centre, margin = np.arctanh(value), margin / (1 - value**2)
        return np.tanh(centre - margin), np.tanh(centre + margin)

    def compute_ratio(self, mean: np.ndarray, covariance: np.ndarray, radius: float) -> np.ndarray:
        """Bound the ratio by its extremes on an ellipse, as it is skewed near a risk of zero."""
        logs = log_ndtr(mean / np.sqrt(1 + np.diagonal(covariance, axis1=1, axis2=2)))
        value = lower = upper = logs[:, 1] - logs[:, 0]
        compute_log_ratio = parameterize_difference(log_ndtr, mean, covariance)
        for angle in ANGLES:
            log_ratio = compute_log_ratio(radius * np.cos(angle), radius * np.sin(angle))
            lower, upper = np.minimum(lower, log_ratio), np.maximum(upper, log_ratio)
        with np.errstate(over="ignore"):
            return np.exp([value, lower, upper])
