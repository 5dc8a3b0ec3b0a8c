"""The definition of a simulated design, and the samplers that the designs share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

# A function of covariates of shape `(column_count, row_count)`.
Surface = Callable[[np.ndarray], np.ndarray | float]
# A function of the generator, and of each row's mean outcome, covariates and arm.
OutcomeSampler = Callable[[Generator, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def draw_normal(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return independent standard normal covariates."""
    return rng.normal(size=shape)


def draw_uniform(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return independent covariates that are uniform on [0, 1)."""
    return rng.uniform(size=shape)


def draw_correlated(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return standard normal covariates with a pairwise correlation of 0.4."""
    return np.sqrt(0.6) * rng.normal(size=shape) + np.sqrt(0.4) * rng.normal(size=shape[1])


def draw_survey(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return covariates in groups of four: log-normal, count, binary and five-level categorical."""
    x = rng.lognormal(size=shape)
    x[1::4] = rng.poisson(3, x[1::4].shape)
    x[2::4] = rng.random(x[2::4].shape) < 0.3
    x[3::4] = rng.integers(5, size=x[3::4].shape)
    return x


def make_gaussian(sd: float) -> OutcomeSampler:
    """Return a sampler that adds Gaussian noise of standard deviation `sd` to the mean."""
    return lambda rng, mean, x, t: rng.normal(mean, sd)


def draw_bernoulli(rng: Generator, mean: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return binary outcomes that are 1 with probability `mean`."""
    return (rng.random(len(mean)) < mean).astype(float)


class Design(NamedTuple):
    """A data-generating process.

    Arm `a > 0` has the log odds `assignment_logits[a - 1]` against the control, and the mean
    outcome `inverse_link(baseline + effects[a - 1])`.
    """

    row_count: int
    column_count: int
    baseline: Surface
    effects: list[Surface]
    assignment_logits: list[Surface]
    draw_covariates: Callable[[Generator, tuple[int, int]], np.ndarray] = draw_normal
    draw_outcome: OutcomeSampler = make_gaussian(1.0)
    inverse_link: Callable[[np.ndarray], np.ndarray] = np.asarray


def map_codes(codes: np.ndarray, *values: float) -> np.ndarray:
    """Return the element of `values` at each index in `codes`."""
    return np.array(values)[codes.astype(int)]
