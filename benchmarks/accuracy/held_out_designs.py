"""Simulated designs that are only scored. The library's defaults must not be tuned on them."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtr

from benchmarks.accuracy.designs import (
    Design,
    draw_bernoulli,
    draw_correlated,
    draw_survey,
    make_gaussian,
    map_codes,
)


def draw_records(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return autocorrelated covariates in groups of three: normal, binary and ordinal (0 to 4)."""
    x = rng.normal(size=shape)
    for column in range(1, shape[0]):
        x[column] = 0.6 * x[column - 1] + 0.8 * x[column]
    x[1::3] = x[1::3] > 0.4
    x[2::3] = np.digitize(x[2::3], [-1.0, -0.2, 0.6, 1.4])
    return x


def draw_factors(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return covariates of unit variance, each of which loads on one of four latent factors."""
    factors = rng.normal(size=(4, shape[1]))
    return 0.6 * factors[np.arange(shape[0]) % 4] + 0.8 * rng.normal(size=shape)


def draw_visits(rng: Generator, mean: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return counts from a Poisson mixture with a log-normal rate."""
    return rng.poisson(mean * rng.lognormal(-0.32, 0.8, len(t))).astype(float)


def draw_revenue(rng: Generator, mean: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return amounts that are mostly zero, and otherwise log-normal."""
    probability = expit(-1.6 + 0.5 * x[0] + 0.3 * t)
    amounts = mean / probability * rng.lognormal(-0.405, 0.9, len(t))
    return amounts * (rng.random(len(t)) < probability)


def draw_costs(rng: Generator, mean: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return positive amounts whose gamma shape depends on the arm."""
    shape = 2.5 - 0.8 * t
    return rng.gamma(shape, mean / shape)


def draw_outliers(rng: Generator, mean: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return Laplace noise around `mean`, with six times the scale in 4% of the rows."""
    return rng.laplace(mean, np.where(rng.random(len(t)) < 0.04, 3.6, 0.6))


# fmt: off
HELD_OUT_DESIGNS = {
    "pilot_trial": Design(
        200, 9, lambda x: 0.9 * x[0] + 0.6 * x[1] - 0.25 * x[5] + 0.3 * np.maximum(x[3], 0),
        [lambda x: 0.45 + 0.15 * x[1]], [lambda x: 0.0], draw_records, make_gaussian(0.9)),
    "registry": Design(
        2400, 18,
        lambda x: np.logaddexp(0, 1.5 * x[0]) + 0.7 * x[4] * x[3] + 0.12 * x[8] ** 2 - 0.5 * x[10],
        [lambda x: -0.4], [lambda x: -0.9 + 0.6 * x[0] + 0.25 * x[8] - 0.5 * x[10]], draw_records,
        lambda rng, mean, x, t: mean + 0.9 * (rng.gumbel(size=len(t)) - np.euler_gamma)),
    "visits": Design(
        1800, 12,
        lambda x: 0.3 + 0.35 * np.log1p(x[0]) + 0.08 * x[5] + map_codes(x[3], 0, 0.4, -0.3, 0, 0.2),
        [lambda x: -0.15 - 0.4 * x[6]], [lambda x: 0.4 * np.log(x[0]) + 0.15 * (x[5] - 3)],
        draw_survey, draw_visits, np.exp),
    "revenue": Design(
        10000, 12, lambda x: 1.8 + 0.5 * np.tanh(x[0]) + 0.12 * x[2] - 0.3 * x[7],
        [lambda x: 0.1 + 0.45 * x[4] * (x[5] >= 2)], [lambda x: 0.4], draw_records, draw_revenue,
        np.exp),
    "costs": Design(
        900, 10, lambda x: 7 + 0.35 * x[0] + 0.15 * np.abs(x[1]) + 0.3 * (x[2] > 0.5),
        [lambda x: -0.2 - 0.25 * np.tanh(x[3])], [lambda x: 0.6 * x[0] - 0.3 * x[4] - 0.3],
        draw_correlated, draw_costs, np.exp),
    "outliers": Design(
        700, 14, lambda x: 1.2 * np.arctan(2 * x[0]) + 0.5 * x[1] * x[5] + 0.4 * x[2],
        [lambda x: 0.6 + 0.8 * np.minimum(x[2], 0.5) - 0.3 * x[7]],
        [lambda x: 0.5 * x[0] + 0.3 * x[2]], draw_factors, draw_outliers),
    "readmission": Design(
        6000, 21,
        lambda x: -1.2 + 0.35 * x[0] + 0.15 * x[5] + 0.4 * x[7] * x[10] + 0.1 * x[12] ** 2,
        [lambda x: -0.15 - 0.3 * x[7] * expit(2 * x[9])],
        [lambda x: -0.8 + 0.5 * x[0] + 0.7 * x[7]], draw_records, draw_bernoulli, ndtr),
    "dosage_arms": Design(
        1100, 8, lambda x: np.sqrt(x[0]) + 0.8 * x[2] + map_codes(x[7], 0.5, 0, -0.7, 0, 1),
        [lambda x: 0.3, lambda x: 0.3 + 1.6 * x[4] / (1 + x[4]) - 0.7 * x[2]],
        [lambda x: -0.3 + 0.5 * x[2], lambda x: -0.5 + 0.5 * np.log(x[0])], draw_survey),
    "referral": Design(
        3000, 16, lambda x: 1.5 * x[0] + 0.8 * np.maximum(x[4], 0) + 0.5 * np.cos(x[1] + x[2]),
        [lambda x: 0.3 + 1.0 * (x[0] > 0.6) + 0.7 * (x[5] > -0.3) * (x[10] > 0)],
        [lambda x: -1.2 + 2.2 * x[0] + 1.0 * x[4]], draw_factors),
    "polygenic": Design(
        4000, 80, lambda x: 0.14 * np.cos(1.7 * np.arange(80)) @ x + 0.5 * np.tanh(x[0] + x[4]),
        [lambda x: 0.4 + 0.075 * np.sin(np.arange(80) ** 2) @ x],
        [lambda x: 0.06 * np.cos(1.7 * np.arange(40)) @ x[:40]], draw_factors, make_gaussian(1.2)),
}
# fmt: on
