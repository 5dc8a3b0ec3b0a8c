"""Measure the heterogeneity tests' rejection rates, and coverage under three study designs."""

import argparse
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.accuracy.suite import draw_dataset
from benchmarks.metrics import compute_coverage, compute_rmse
from benchmarks.options import parse_count
from cmde_jax import CMDE, OverlapWarning, evaluation

CLUSTER_COUNT = 40
Scores = dict[str, float]


def run_heterogeneity_tests(designs: Sequence[str], seed: int, row_count: int) -> Scores:
    """Return whether each test rejects at 5%, on a data set of the design that `seed` selects."""
    x, t, y, _ = draw_dataset(designs[seed % len(designs)], 1000 + seed, row_count)
    held_out = evaluation.held_out(CMDE(seed).fit(y, t, X=x.iloc[:, :10]))
    return (evaluation.heterogeneity_tests(held_out).set_index("test").p_value < 0.05).to_dict()


def score_estimator(estimator: CMDE, x: pd.DataFrame, effect: np.ndarray, ate: float) -> Scores:
    """Score `estimator` against the true `effect` of each row of `x`, and the sample's `ate`."""
    lower, upper = estimator.ate_interval(population=False)
    return {
        "average's coverage": lower <= ate <= upper,
        "average's width": upper - lower,
        "effects' coverage": compute_coverage(*estimator.effect_interval(x), effect),
        "pehe": compute_rmse(estimator.effect(x), effect),
        "pehe of the best constant": effect.std(),
    }


def score_clusters(seed: int, row_count: int) -> Scores:
    """Score a study of unequal clusters that share their treatment and half of their noise."""
    rng = np.random.default_rng([1, seed])
    groups = rng.choice(CLUSTER_COUNT, row_count, p=rng.dirichlet(np.full(CLUSTER_COUNT, 4.0)))
    cluster_x, row_x = rng.normal(size=(CLUSTER_COUNT, 2)), rng.normal(size=(row_count, 2))
    t, effect = rng.binomial(1, expit(0.5 * cluster_x[:, 0]))[groups], 1 + 0.5 * row_x[:, 0]
    mean = cluster_x[groups, 0] + np.sin(row_x[:, 1]) + t * effect
    y = mean + rng.normal(size=CLUSTER_COUNT)[groups] + rng.normal(size=row_count)
    x = pd.DataFrame(np.hstack([cluster_x[groups], row_x]))
    return score_estimator(CMDE(seed).fit(y, t, X=x, groups=groups), x, effect, effect.mean())


def score_weights(seed: int, row_count: int) -> Scores:
    """Score a study that undersamples high outcomes, which only `sample_weight` can correct."""
    rng = np.random.default_rng([2, seed])
    x = pd.DataFrame(rng.normal(size=(20 * row_count, 4)))
    t, effect = rng.binomial(1, expit(0.5 * x[0])), (1 + 0.5 * x[1]).to_numpy()
    y = (x[0] + t * effect + rng.normal(size=len(x))).to_numpy()
    inclusion_probability = np.where(t * y > 1, 0.25, 1)
    indices = np.flatnonzero(rng.random(len(x)) < inclusion_probability)[:row_count]
    weights = 1 / inclusion_probability[indices]
    estimator = CMDE(seed).fit(y[indices], t[indices], X=x.iloc[indices], sample_weight=weights)
    ate = np.average(effect[indices], weights=weights)
    return score_estimator(estimator, x[:row_count], effect[:row_count], ate)


def score_confounders(seed: int, row_count: int) -> Scores:
    """Score a study whose effect depends on a confounder in `W` that is correlated with `X`."""
    rng = np.random.default_rng([3, seed])
    x = pd.DataFrame(rng.normal(size=(row_count, 2)))
    w = np.column_stack([0.7 * x[0] + rng.normal(size=row_count), rng.random(row_count) < 0.4])
    t, effect = rng.binomial(1, expit(0.6 * w[:, 0])), 1 + w[:, 0] + 0.5 * x[1] - w[:, 1]
    y = 1.5 * w[:, 0] + np.abs(x[1]) + t * effect + rng.normal(size=row_count)
    conditional_effect = (0.6 + 0.7 * x[0] + 0.5 * x[1]).to_numpy()  # E[effect | X].
    return score_estimator(CMDE(seed).fit(y, t, X=x, W=w), x, conditional_effect, effect.mean())


# Each entry has a function of the seed and the row count, and its default number of data sets.
CHECKS = {
    "no heterogeneity": (partial(run_heterogeneity_tests, ("no_effect", "constant")), 200),
    "heterogeneity": (partial(run_heterogeneity_tests, ("strong", "subgroups")), 20),
    "clusters": (score_clusters, 200),
    "weights": (score_weights, 50),
    "confounders": (score_confounders, 50),
}


def main(argv: Sequence[str] | None = None) -> dict[str, pd.Series]:
    """Print and return the mean scores of each check."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(CHECKS), help=", ".join(CHECKS))
    parser.add_argument("--count", type=parse_count, help="data sets for each check")
    parser.add_argument("--rows", type=parse_count, default=300, help="rows in each data set")
    arguments = parser.parse_args(argv)
    warnings.simplefilter("ignore", OverlapWarning)
    means = {}
    for name in arguments.checks:
        run_check, default_count = CHECKS[name]
        seeds = range(arguments.count or default_count)
        means[name] = pd.DataFrame(run_check(seed, arguments.rows) for seed in seeds).mean()
        print(f"\n{name}, {len(seeds)} data sets\n{means[name].round(3).to_string()}", flush=True)
    return means


if __name__ == "__main__":
    main()
