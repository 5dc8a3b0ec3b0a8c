"""The interval of a ratio of two estimated probabilities.

Each probability gets a Clopper-Pearson interval at its effective row count (Korn and Graubard,
1998), and the two are combined by the method of variance estimates recovery (Donner and Zou, 2012).
With many events it agrees with the delta method. With none in the denominator the upper bound is
infinite, and the lower bound is still informative.
"""

import numpy as np
from scipy.special import betaincinv

from cmde_jax.causal.prediction import Estimate
from cmde_jax.errors import validate_alpha


def estimate_risk_ratio(
    risks: np.ndarray, covariance: np.ndarray, sizes: np.ndarray, alpha: float
) -> Estimate:
    """Return `risks[1] / risks[0]` and its bounds.

    Args:
        risks: The two estimated probabilities.
        covariance: Their covariance, of shape `(2, 2)`.
        sizes: The effective row count of each, which is used if its risk is 0 or 1.
        alpha: The interval covers with probability `1 - alpha`.
    """
    validate_alpha(alpha)
    variances = np.maximum(np.diag(covariance), 1e-300)
    bernoulli = risks * (1 - risks)
    counts = np.where(bernoulli > 0, bernoulli / variances, sizes)
    events, non_events = counts * risks, counts * (1 - risks)
    below = risks - np.where(risks > 0, betaincinv(events, non_events + 1, alpha / 2), 0)
    above = 1 - risks - np.where(risks < 1, betaincinv(non_events, events + 1, alpha / 2), 0)
    correlation = np.clip(covariance[0, 1] / np.sqrt(variances).prod(), -0.99, 0.99)
    lower = _find_lower_bound(risks[1], below[1], risks[0], above[0], correlation)
    inverse_upper = _find_lower_bound(risks[0], below[0], risks[1], above[1], correlation)
    with np.errstate(divide="ignore", invalid="ignore"):
        return Estimate(*np.divide([risks[1], lower, 1], [risks[0], 1, inverse_upper]))


def _find_lower_bound(
    numerator: float, below: float, denominator: float, above: float, correlation: float
) -> float:
    """Return the ratio `R` at which the lower bound of `numerator − R · denominator` is zero."""
    constant = numerator**2 - below**2
    linear = numerator * denominator - correlation * below * above
    root = np.sqrt(max(linear**2 - constant * (denominator**2 - above**2), 0))
    return float(constant / (linear + root) if numerator > 0 and constant > 0 else 0.0)
