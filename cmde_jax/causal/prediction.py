"""Outcomes, effects and their intervals at each row, from the moments of the latent function."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from cmde_jax.errors import validate_alpha
from cmde_jax.preprocessing.outcome import OutcomeEncoder

ArmIndices = np.ndarray | int  # One arm for all rows, or one for each.


class Estimate(NamedTuple):
    """A value and the bounds of its interval."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class Prediction:
    """The latent function's joint posterior over the arms, at each of some rows.

    Attributes:
        outcome: The likelihood and the outcome's unit.
        mean: The means, of shape `(row_count, arm_count)`.
        covariance: The covariances, of shape `(row_count, arm_count, arm_count)`.
    """

    outcome: OutcomeEncoder
    mean: np.ndarray
    covariance: np.ndarray

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def variance(self) -> np.ndarray:
        """The diagonal of each row's `covariance`."""
        return np.diagonal(self.covariance, axis1=1, axis2=2)

    def compute_outcomes(self) -> np.ndarray:
        """Return each arm's expected outcome, in scaled units."""
        return self.outcome.likelihood.compute_expectation(self.mean, self.variance)

    def compute_slopes(self) -> np.ndarray:
        """Return the derivative of `compute_outcomes` with respect to `mean`."""
        return self.outcome.likelihood.compute_slope(self.mean, self.variance)

    def select_arms(self, arms: np.ndarray) -> "Prediction":
        """Return the prediction at the indices `arms`, of shape `(row_count or 1, k)`."""
        rows = np.arange(len(self))[:, None]
        covariance = self.covariance[rows[..., None], arms[..., None], arms[:, None]]
        return Prediction(self.outcome, self.mean[rows, arms], covariance)

    def estimate_effect(self, t0: ArmIndices, t1: ArmIndices, alpha: float) -> Estimate:
        """Return the expected outcome under `t1` minus that under `t0`."""
        pair = self._select_pair(t0, t1)
        variance = self.outcome.likelihood.compute_difference_variance(pair.mean, pair.covariance)
        value = np.diff(pair.compute_outcomes())[:, 0]
        return estimate_difference(self.outcome, value, variance, alpha)

    def estimate_outcomes(self, alpha: float) -> Estimate:
        """Return the expected outcome under each arm."""
        variance = self.compute_slopes() ** 2 * self.variance
        return estimate_mean(self.outcome, self.compute_outcomes(), variance, alpha)

    def estimate_ratio(self, t0: ArmIndices, t1: ArmIndices, alpha: float) -> Estimate:
        """Return the risk under `t1` divided by that under `t0`."""
        pair = self._select_pair(t0, t1)
        radius = compute_critical_value(alpha)
        return Estimate(*self.outcome.likelihood.compute_ratio(pair.mean, pair.covariance, radius))

    def _select_pair(self, t0: ArmIndices, t1: ArmIndices) -> "Prediction":
        return self.select_arms(np.column_stack(np.broadcast_arrays(t0, t1)))


def estimate_difference(
    outcome: OutcomeEncoder, value: np.ndarray, variance: np.ndarray, alpha: float
) -> Estimate:
    """Return a difference of scaled means with this `variance`, in the outcome's unit."""
    bounds = outcome.likelihood.compute_difference_bounds(value, _compute_margin(variance, alpha))
    return Estimate(*(outcome.scale * field for field in (value, *bounds)))


def estimate_mean(
    outcome: OutcomeEncoder, value: np.ndarray, variance: np.ndarray, alpha: float
) -> Estimate:
    """Return a scaled mean with this `variance`, in the outcome's unit."""
    bounds = outcome.likelihood.compute_mean_bounds(value, _compute_margin(variance, alpha))
    return Estimate(*map(outcome.inverse_transform, (value, *bounds)))


def compute_critical_value(alpha: float) -> float:
    """Return the half-width of a normal interval of level `1 - alpha`, in standard errors."""
    validate_alpha(alpha)
    return -ndtri(alpha / 2)


def _compute_margin(variance: np.ndarray, alpha: float) -> np.ndarray:
    if count := np.count_nonzero(~np.isfinite(variance)):
        raise FloatingPointError(
            f"The posterior variance is not finite for {count:,} of {np.size(variance):,} "
            "estimates. Check X for extreme values, or refit with another seed."
        )
    return compute_critical_value(alpha) * np.sqrt(np.maximum(variance, 0))
