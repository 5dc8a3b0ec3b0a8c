"""The simulated designs on which the library's defaults were developed."""

import numpy as np
from scipy.special import expit

from benchmarks.accuracy.designs import (
    Design,
    draw_bernoulli,
    draw_correlated,
    draw_survey,
    draw_uniform,
    make_gaussian,
    map_codes,
)


def evaluate_friedman(x: np.ndarray) -> np.ndarray:
    """Return Friedman's first test function of the first five covariates."""
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


# fmt: off
DEVELOPMENT_DESIGNS = {
    "tiny": Design(
        100, 5, lambda x: x[0] + 0.5 * x[1] ** 2, [lambda x: 1 + x[2]], [lambda x: 0.5 * x[0]]),
    "no_effect": Design(
        1000, 10, lambda x: 2 * np.sin(x[0]) + x[1] * x[2] + x[3], [lambda x: 0.0],
        [lambda x: 0.7 * x[0] - 0.5 * x[3]]),
    "constant": Design(
        500, 20, lambda x: 2 * np.logaddexp(0, x[0] + x[1] + x[2]), [lambda x: 1.0],
        [lambda x: -0.6 * (x[1] + x[2])]),
    "weak": Design(
        2000, 10, lambda x: x[0] + np.abs(x[1]), [lambda x: 0.3 + 0.4 * np.tanh(x[2])],
        [lambda x: 0.5 * x[0]], draw_outcome=make_gaussian(2.0)),
    "strong": Design(
        1000, 10, evaluate_friedman, [lambda x: 4 * x[0] * x[5] + 2 * np.sin(2 * np.pi * x[6])],
        [lambda x: 2 * (x[3] - x[1])], draw_uniform),
    "subgroups": Design(
        2000, 10, lambda x: 2.0 * (x[0] > 0) + x[1] - 1.5 * (x[2] > 0.5),
        [lambda x: 2.0 * (x[0] > 0.3) * (x[3] < 0.5) - 1.0 * (x[4] > 1)],
        [lambda x: 0.8 * (x[0] > 0) - 0.4 * x[1] - 0.4]),
    "irrelevant": Design(
        1000, 205, lambda x: 2 * x[0] + x[1] ** 2 + np.sin(2 * x[2]),
        [lambda x: 1 + x[3] + np.maximum(x[4], 0)], [lambda x: 0.6 * x[0] + 0.3 * x[3]]),
    "survey": Design(
        1500, 12, lambda x: np.log(x[0]) + 0.3 * x[1] + map_codes(x[3], 0, 2, -1, 1, -2),
        [lambda x: np.log1p(x[4]) + x[2] + map_codes(x[7], 0, 0, 1, -1, 0)],
        [lambda x: 0.5 * np.log(x[0]) - x[2]], draw_survey),
    "unequal_noise": Design(
        1500, 8, lambda x: x[0] + np.cos(2 * x[1]), [lambda x: 1 + np.sin(1.5 * x[2]) + 0.5 * x[0]],
        [lambda x: 0.6 * x[1]],
        draw_outcome=lambda rng, mean, x, t: rng.normal(
            mean, np.exp(0.6 * x[0]) * (0.6 + 0.6 * t))),
    "heavy_tails": Design(
        1000, 10, lambda x: 2.0 * (x[0] > 0) + x[1], [lambda x: 0.5 + 1.5 * (x[2] > 0)],
        [lambda x: 0.5 * x[1]],
        draw_outcome=lambda rng, mean, x, t: mean + rng.standard_t(2.5, len(mean))),
    "confounded": Design(
        1000, 10, lambda x: 3 * np.tanh(x[0] + x[1]) + 2 * np.abs(x[2]), [lambda x: 1 + 0.5 * x[3]],
        [lambda x: 2 * np.tanh(x[0] + x[1]) + np.abs(x[2]) - 0.8]),
    "many_confounders": Design(
        800, 40, lambda x: 0.25 * x[:30].sum(0), [lambda x: 1 + 0.2 * x[25:35].sum(0)],
        [lambda x: 0.06 * x[:30].sum(0)], draw_correlated),
    "rare_treatment": Design(
        3000, 10, lambda x: x[0] + 0.5 * x[1] * x[2] + np.sin(x[3]),
        [lambda x: 1 + expit(3 * x[0]) + 0.5 * x[4]], [lambda x: -3.1 + 0.6 * x[0]]),
    "binary": Design(
        3000, 10, lambda x: x[0] - 0.5 * x[1] ** 2, [lambda x: 0.5 + x[2]],
        [lambda x: 0.6 * x[0]], draw_outcome=draw_bernoulli, inverse_link=expit),
    "rare_binary": Design(
        5000, 8, lambda x: -3 + 0.5 * np.log(x[0]) + 0.8 * x[2], [lambda x: 0.2 + 1.0 * x[6]],
        [lambda x: 0.2 * (x[1] - 3) + 0.5 * x[2]], draw_survey, draw_bernoulli, expit),
    "three_arms": Design(
        1500, 10, lambda x: x[0] ** 2 + x[1],
        [lambda x: 1 + np.sin(1.5 * x[2]), lambda x: 2 + 1.5 * np.sin(1.5 * x[2]) + 0.5 * x[3]],
        [lambda x: 0.5 * x[1], lambda x: -0.5 * x[0]]),
    "five_arms": Design(
        2000, 8, lambda x: 2 * np.tanh(x[0]) + x[1] * x[2],
        [lambda x: 0.5 * x[0], lambda x: 1 + x[0], lambda x: 1.0 * (x[3] > 0), lambda x: -0.5],
        [lambda x: 0.4 * x[0], lambda x: -0.4 * x[0], lambda x: 0.4 * x[1], lambda x: -0.5]),
    "large": Design(
        20000, 20, lambda x: x[0] * x[1] + 2 * np.sin(x[2]) + (x[3] > 0),
        [lambda x: 2 * expit(2 * x[0]) * expit(2 * x[4]) + 0.3 * x[5]],
        [lambda x: 0.5 * x[2] + 0.3 * x[0]]),
    "tree": Design(
        1200, 15,
        lambda x: np.where(x[0] > 0.4, np.where(x[1] > 0.7, 4.0, 1.0), -2.0 * (x[2] < 0.5)),
        [lambda x: np.where(x[3] > 0.6, np.where(x[0] > 0.5, 3.0, 1.0), 0.0)],
        [lambda x: 1.5 * (x[0] > 0.4) - 1], draw_uniform),
    "bump": Design(
        2500, 6, lambda x: np.sqrt(x[0] ** 2 + x[1] ** 2) + x[2],
        [lambda x: 3 * np.exp(-(x[0] - 0.5) ** 2 - x[3] ** 2)], [lambda x: np.sin(2 * x[0])]),
    "counts": Design(
        2000, 12, lambda x: 0.5 + 0.4 * x[0] - 0.3 * np.abs(x[1]), [lambda x: 0.3 + 0.25 * x[2]],
        [lambda x: 0.5 * x[0]], draw_correlated,
        lambda rng, mean, x, t: rng.poisson(mean).astype(float), np.exp),
    "spending": Design(
        3000, 8, lambda x: 0.3 * np.log(x[0]) + 0.1 * x[1], [lambda x: 0.2 + 0.4 * x[2]],
        [lambda x: 0.4 * np.log(x[0])], draw_survey,
        lambda rng, mean, x, t: mean * rng.exponential(2, len(t)) * (rng.random(len(t)) < 0.5),
        np.exp),
    "wide": Design(
        250, 60, lambda x: 2 * x[0] - x[1] + np.maximum(x[2], 0), [lambda x: 1 + 1.5 * x[1]],
        [lambda x: 0.7 * x[0]], draw_correlated),
    "waves": Design(
        1500, 5, lambda x: np.sin(10 * x[0]) + 4 * x[1] * x[2],
        [lambda x: np.cos(9 * x[1]) + 2 * np.abs(x[3] - 0.5)], [lambda x: 3 * (x[1] - 0.5)],
        draw_uniform, make_gaussian(0.5)),
    "clinic": Design(
        8000, 16, lambda x: np.log1p(x[0]) + 0.2 * x[1] * x[2] + map_codes(x[3], 0, 1, 1, -1, 0.5),
        [lambda x: 0.4 * np.tanh(np.log(x[4])) + 0.1 * x[5] * (1 - x[6]) - 0.3 * (x[7] == 2)],
        [lambda x: 0.3 * (x[1] - 3) - 0.6 * x[6]], draw_survey),
    "ridges": Design(
        12000, 25, lambda x: np.sin(x[0] + x[1]) + 0.5 * np.maximum(x[2], x[3]) + 0.2 * x[4] ** 2,
        [lambda x: 0.5 * np.logaddexp(x[2], x[5]) + 0.2 * np.abs(x[6]) - 0.15 * x[7] * x[8]],
        [lambda x: 0.6 * np.tanh(x[0]) + 0.3 * x[5]], draw_correlated),
    "campaign": Design(
        25000, 12, lambda x: -2 + 1.5 * x[0] + np.sin(4 * x[1]) * x[2],
        [lambda x: 0.8 * np.exp(-12 * (x[3] - 0.6) ** 2) + 0.6 * (x[4] - x[0]) * (x[5] > 0.5)],
        [lambda x: x[0] - 0.5], draw_uniform, draw_bernoulli, expit),
}
# fmt: on
