"""Contrasts, means and regressions, with standard errors that allow for weights and clusters."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from cmde_jax.causal.prediction import Prediction
from cmde_jax.causal.sampling import SamplingDesign
from cmde_jax.errors import validate_alpha


class Estimates(NamedTuple):
    """Point estimates, their standard errors, and the degrees of freedom `dof` of the errors."""

    value: np.ndarray
    standard_error: np.ndarray
    dof: float | np.ndarray

    def to_frame(self, alpha: float, name: str = "estimate") -> pd.DataFrame:
        """Return the estimates in the column `name`, with Student's t intervals of `1 - alpha`."""
        validate_alpha(alpha)
        margin = -stdtrit(self.dof, alpha / 2) * self.standard_error
        lower, upper = self.value - margin, self.value + margin
        return pd.DataFrame({name: self.value, "lower": lower, "upper": upper})

    def compute_p_values(self) -> np.ndarray:
        """Return one-sided p-values for `value > 0`. A standard error of 0 gives 0.5."""
        errors = np.where(self.standard_error > 0, self.standard_error, np.inf)
        return stdtr(self.dof, -self.value / errors)


def subtract_control(values: np.ndarray) -> np.ndarray:
    """Return each arm's `values` minus the control's. Arms are on the last axis, control first."""
    return values - values[..., :1]


def compute_effects(prediction: Prediction) -> np.ndarray:
    """Return the effects in the outcome's unit, of shape `(row_count, arm_count)`."""
    return prediction.outcome.scale * subtract_control(prediction.compute_outcomes())


def attach_standard_errors(
    value: np.ndarray, influence: np.ndarray, sampling: SamplingDesign, parameter_count: int = 1
) -> Estimates:
    """Return `value` with the sandwich standard errors of its influence function.

    Args:
        value: The point estimates.
        influence: The influence of each row of data (axis 0) on each estimate.
        sampling: The weights and clusters of the rows.
        parameter_count: The number of fitted parameters. Each costs one degree of freedom, unless
            the rows are clustered.
    """
    sums = sampling.sum_by_group((influence.T * (sampling.weights / sampling.weights.sum())).T)
    dof = max(len(sums) - (parameter_count if sampling.groups is None else 1), 1)
    return Estimates(value, np.sqrt(np.sum(sums**2, axis=0) * len(sums) / dof), dof)


def estimate_means(values: np.ndarray, sampling: SamplingDesign) -> Estimates:
    """Estimate the weighted mean of `values` over axis 0."""
    means = np.average(values, axis=0, weights=sampling.weights)
    return attach_standard_errors(means, values - means, sampling)


def compute_quantiles(values: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the quantiles of `values` at `levels`, interpolated if all `weights` are equal."""
    if np.ptp(weights) == 0:
        return np.quantile(values, levels)
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def estimate_slopes(y: np.ndarray, terms: np.ndarray, sampling: SamplingDesign) -> Estimates:
    """Regress `y` on an intercept and the columns of `terms`, and return the slopes.

    The regression is weighted least squares. A constant column gets a slope of 0.
    """
    weights = sampling.weights / sampling.weights.sum()
    centred = terms - weights @ terms
    scales = np.where(np.ptp(terms, axis=0) > 0, np.sqrt(weights @ centred**2), np.inf)
    design = np.column_stack([np.ones(len(y)), centred / scales])
    solver = design @ np.linalg.pinv((design.T * weights) @ design, 1e-10, hermitian=True)
    coefficients = (weights * y) @ solver
    influence = solver[:, 1:] * (y - design @ coefficients)[:, None] / scales
    return attach_standard_errors(coefficients[1:] / scales, influence, sampling, len(coefficients))
