"""The automatic choice of a likelihood: from the outcomes, and later from the residuals."""

from typing import NamedTuple

import jax
import numpy as np
from scipy.special import betaln

from cmde_jax.data import Dataset
from cmde_jax.likelihood.base import Likelihood
from cmde_jax.likelihood.gaussian import FittedGaussian
from cmde_jax.likelihood.scale_regression import Vector
from cmde_jax.likelihood.student_t import StudentT
from cmde_jax.posterior import Normal

MIN_ZERO_FRACTION = 0.25  # The fraction of zeros from which an amount is zero-inflated.
MAX_RATING = 10  # The largest maximum of an outcome that can be a rating scale.
MIN_SMALL_COUNT_FRACTION = 0.1  # The fraction of a count's positive values that are at most 3.
MIN_COUNT_SKEWNESS = 0.4
MIN_COUNT_DISPERSION = 0.8  # The variance over the mean, which is 1 for the Poisson distribution.

MAX_TIED_FRACTION = 0.1  # An outcome with a more frequent value has a point mass.
MIN_LOG_LIKELIHOOD_RATIO = 10.0  # Of Student's t to the Gaussian, over all the residuals.
MIN_TAIL_LOG_LIKELIHOOD_RATIO = 3.0  # The same ratio over the residuals of each sign.
MIN_EFFICIENCY = 1.2  # The variance of the mean over that of the location of Student's t.
MAX_ASYMMETRY = 3.0  # An arm's mean minus its location, in standard errors.
MIN_ARM_ROW_COUNT = 20  # A smaller arm is omitted from the tests.
MAX_TAIL_ROW_COUNT = 20_000  # The tails are fitted to a subsample of at most this size.
DEGREES_OF_FREEDOM_GRID = (2.0, 3.0, 4.0, 6.0, 10.0)


class TailFit(NamedTuple):
    """A centred t distribution, and its log likelihood ratio to the best centred Gaussian."""

    log_likelihood_ratio: float
    degrees_of_freedom: float
    scale: float


def infer_likelihood_name(y: np.ndarray, allow_log_link: bool) -> str:
    """Return the name of the likelihood that suits the marginal distribution of `y`.

    Args:
        y: The outcomes in their own unit.
        allow_log_link: Whether the result may be `"negative_binomial"` or `"tweedie"`.

    Returns:
        One of those, `"probit"` or `"gaussian"`.
    """
    values, counts = np.unique(y, return_counts=True)
    if len(values) == 2:
        return "probit"
    if not allow_log_link or values[0] < 0:
        return "gaussian"
    if np.all(values == np.round(values)):
        # The frequencies of a count decay towards its maximum, and those of a rating need not.
        if values[-1] <= MAX_RATING and counts[-1] > max(5, counts[-2] / 3):
            return "gaussian"
        if _is_count(y):
            return "negative_binomial"
    return "tweedie" if np.mean(y == 0) >= MIN_ZERO_FRACTION else "gaussian"


def refine_likelihood(
    likelihood: Likelihood, data: Dataset, cavity: Normal, weights: Vector | np.ndarray
) -> Likelihood:
    """Replace a fitted Gaussian by Student's t if its residuals are heavy-tailed and symmetric.

    Args:
        likelihood: The result of `fit_noise`.
        data: The rows.
        cavity: The posterior of each row's latent value, given the other rows.
        weights: The weight of each row. The rows of positive weight count equally.

    Returns:
        A `StudentT` with the same scale regression, or else `likelihood` itself.
    """
    if not isinstance(likelihood, FittedGaussian):
        return likelihood
    rows = np.asarray(weights) > 0
    with jax.enable_x64(True):
        noise = _compute_noise(likelihood, data, cavity)
    y, t, mean, noise = (np.asarray(a)[rows] for a in (data.y, data.t, cavity.mean, noise))
    if np.unique(y, return_counts=True)[1].max() > MAX_TIED_FRACTION * len(y):
        return likelihood
    z = (y - mean) / np.sqrt(noise)
    large_arms = np.flatnonzero(np.bincount(t) >= MIN_ARM_ROW_COUNT)
    if not len(large_arms):
        return likelihood
    # The arms' standard deviations depend on their outliers, so robust scales replace them.
    arms = [z[t == arm] - np.median(z[t == arm]) for arm in large_arms]
    deviations = np.array([np.median(np.abs(arm)) + 1e-9 for arm in arms])
    arms = [arm / deviation for arm, deviation in zip(arms, deviations, strict=True)]
    sample = np.sort(np.concatenate(arms))
    stride = -(-len(sample) // MAX_TAIL_ROW_COUNT)
    sample = sample[stride // 2 :: stride]
    ratio, dof, scale = _fit_tails(sample)
    efficiency = np.mean(sample**2) / scale**2 * (dof + 1) / (dof + 3)
    if ratio < MIN_LOG_LIKELIHOOD_RATIO or efficiency < MIN_EFFICIENCY:
        return likelihood
    # Skewed noise and rare large responses have only one heavy tail.
    tails = sample[sample <= 0], sample[sample >= 0]
    if any(_fit_tails(tail).log_likelihood_ratio < MIN_TAIL_LOG_LIKELIHOOD_RATIO for tail in tails):
        return likelihood
    if any(_is_asymmetric(arm / scale) for arm in arms):
        return likelihood
    log_sd = np.array(likelihood.log_sd)
    log_sd[large_arms] += np.log(scale * deviations)
    zeros = np.zeros_like(log_sd)
    with jax.enable_x64(True):
        log_sd, *fields = jax.device_put((log_sd, np.float64(dof), zeros, zeros))
    return StudentT(log_sd, likelihood.slopes, likelihood.trend, *fields)


@jax.jit
def _compute_noise(likelihood: Likelihood, data: Dataset, cavity: Normal) -> Vector:
    return likelihood.compute_sites(data, cavity).noise


def _is_count(y: np.ndarray) -> bool:
    """Return whether non-negative integers are often small, right-skewed and not underdispersed."""
    return bool(
        np.mean(y[y > 0] <= 3) >= MIN_SMALL_COUNT_FRACTION
        and np.mean((y - y.mean()) ** 3) >= MIN_COUNT_SKEWNESS * y.std() ** 3
        and y.var() >= MIN_COUNT_DISPERSION * y.mean()
    )


def _fit_tails(residuals: np.ndarray) -> TailFit:
    """Return the maximum likelihood fit over `DEGREES_OF_FREEDOM_GRID`."""
    squares, fits = residuals**2 + 1e-12, []
    gaussian = -np.log(2 * np.pi * np.e * squares.mean()) / 2
    for dof in DEGREES_OF_FREEDOM_GRID:
        variance = squares.mean()
        for _ in range(20):
            variance = np.average(squares, weights=1 / (dof * variance + squares))
        kernel = (dof + 1) * np.log1p(squares / (dof * variance)).mean()
        student = -betaln(dof / 2, 0.5) - (np.log(dof * variance) + kernel) / 2
        fits.append(TailFit(len(squares) * (student - gaussian), dof, np.sqrt(variance)))
    return max(fits)


def _is_asymmetric(z: np.ndarray) -> bool:
    """Test whether the mean of `z`, which has unit scale, differs from its Huber location."""
    location = 0.0
    for _ in range(10):
        location += np.clip(z - location, -1.5, 1.5).mean()
    inlier_fraction = max(np.mean(np.abs(z - location) < 1.5), 0.1)
    influence = z - np.clip(z - location, -1.5, 1.5) / inlier_fraction
    return bool(abs(z.mean() - location) > MAX_ASYMMETRY * influence.std() / len(z) ** 0.5 + 1e-6)
