"""Error and coverage metrics that several benchmarks share."""

import numpy as np
from numpy.typing import ArrayLike


def compute_rmse(estimate: ArrayLike, truth: ArrayLike) -> float:
    """Return the root mean square error of `estimate`. For individual effects, this is √PEHE."""
    return np.sqrt(np.mean((estimate - truth) ** 2))


def compute_coverage(lower: ArrayLike, upper: ArrayLike, truth: ArrayLike) -> float:
    """Return the fraction of intervals that contain `truth`, or NaN if `lower` is all NaN."""
    return np.nan if np.isnan(lower).all() else np.mean((lower <= truth) & (truth <= upper))


def compute_interval_score(lower: ArrayLike, upper: ArrayLike, truth: ArrayLike) -> float:
    """Return the mean score of 95% intervals: the width, plus 40 times the distance of a miss."""
    distance = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return np.mean(upper - lower + 40 * distance)
