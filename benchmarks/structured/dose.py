"""Score SIN and EconML's polynomial DML on a nonlinear, confounded dose response.

DML runs in the peers' environment, so each method imports its own dependencies.
"""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.accuracy.task import Estimate
from benchmarks.metrics import compute_coverage, compute_rmse
from benchmarks.options import add_cache_option, add_peers_option, parse_count
from benchmarks.result_cache import (
    compute_if_missing,
    describe_library,
    get_result_path,
    load_result,
    read_peer_requirements,
)

TEST_ROW_COUNT = 500


class DoseTask(NamedTuple):
    """The training rows, and the test rows with the two doses to compare for each."""

    x: np.ndarray
    dose: np.ndarray
    y: np.ndarray
    x_test: np.ndarray
    test_doses: np.ndarray


def compute_response(x: np.ndarray, dose: np.ndarray) -> np.ndarray:
    """Return the mean outcome: a baseline, a saturating benefit and a cubic harm."""
    benefit = (4 + 1.5 * x[:, 1]) * expit((dose - 35 - 8 * x[:, 2]) / 8)
    return 2 * np.sin(x[:, 0]) - x[:, 3] ** 2 / 2 + benefit - expit(2 * x[:, 0]) * (dose / 55) ** 3


def simulate_doses(seed: int, train_count: int) -> tuple[DoseTask, np.ndarray]:
    """Return a task and its true effects. Doses lie in (0, 100), and depend on 3 of 10 columns."""
    rng, train, test = np.random.default_rng(seed), slice(train_count), slice(train_count, None)
    x = rng.normal(size=(train_count + TEST_ROW_COUNT, 10))
    logits = 0.6 * x[:, 0] + 0.4 * np.abs(x[:, 3]) - 0.3 * x[:, 1] - 0.4
    doses = 100 * expit(logits + rng.normal(size=(2, len(x))))
    y = rng.normal(compute_response(x, doses[0]))
    truth = compute_response(x[test], doses[1, test]) - compute_response(x[test], doses[0, test])
    return DoseTask(x[train], doses[0, train], y[train], x[test], doses[:, test]), truth


def run_sin(task: DoseTask) -> Estimate:
    """Fit `SIN` with its defaults."""
    from cmde_jax import SIN

    estimator, (T0, T1) = SIN().fit(task.y, task.dose, X=task.x), task.test_doses
    bounds = estimator.effect_interval(task.x_test, T0=T0, T1=T1)
    return Estimate(estimator.effect(task.x_test, T0, T1), *bounds)


def run_dml(task: DoseTask, degree: int) -> Estimate:
    """Fit `LinearDML` with a polynomial of `degree` in the dose, and boosted-tree nuisances."""
    from econml.dml import LinearDML
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.preprocessing import PolynomialFeatures

    trees = HistGradientBoostingRegressor(max_depth=3, max_iter=60)
    model = LinearDML(
        model_y=trees,
        model_t=MultiOutputRegressor(trees),
        treatment_featurizer=PolynomialFeatures(degree, include_bias=False),
        cv=5,
        random_state=0,
    )
    model.fit(task.y, task.dose[:, None] / 50 - 1, X=task.x)
    T0, T1 = task.test_doses[..., None] / 50 - 1
    bounds = model.effect_interval(task.x_test, T0=T0, T1=T1)
    return Estimate(model.effect(task.x_test, T0=T0, T1=T1), *bounds)


PEER_METHODS = {f"dml_degree_{degree}": partial(run_dml, degree=degree) for degree in (2, 3, 4)}


def score_methods(methods: dict, arguments: argparse.Namespace) -> pd.DataFrame:
    """Return the scores of `methods` on each data set, and fit those that are not cached."""
    records = []
    for seed in range(arguments.count):
        task, truth = simulate_doses(seed, arguments.rows)
        records.append({"method": "zero", "error": compute_rmse(0, truth)})
        for name, run_method in methods.items():
            configuration = describe_library() if name == "sin" else read_peer_requirements()
            path = get_result_path(arguments.cache, name, "dose", task, configuration)
            compute_if_missing(path, run_method, task)
            result = load_result(path)
            error = compute_rmse(result["effect"], truth)
            coverage = compute_coverage(result["lower"], result["upper"], truth)
            records.append({"method": name, "error": error, "coverage": coverage})
    return pd.DataFrame(records)


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    """Print and return each method's median error and mean coverage."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=parse_count, default=10, help="the number of data sets")
    parser.add_argument("--rows", type=parse_count, default=1500, help="training rows in each")
    parser.add_argument("--no-peers", action="store_true", help="score only SIN")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    add_cache_option(parser)
    add_peers_option(parser)
    arguments = parser.parse_args(argv)
    if arguments.as_peer:  # The parent process reads these results from the cache.
        return score_methods(PEER_METHODS, arguments)
    methods = {"sin": run_sin}
    if not arguments.no_peers:
        command = [arguments.peers, "-m", "benchmarks.structured.dose", *argv, "--as-peer"]
        subprocess.run(command, check=True)
        methods |= PEER_METHODS
    scores = score_methods(methods, arguments)
    table = scores.groupby("method").agg({"error": "median", "coverage": "mean"})
    print(table.round(3))
    return table


if __name__ == "__main__":
    main()
