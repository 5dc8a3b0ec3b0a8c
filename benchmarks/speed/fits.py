"""Time one method's fit and its effects with intervals, first cold and then warm."""

import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.accuracy.datasets import PUBLIC_BENCHMARKS
from benchmarks.accuracy.task import Problem, Task
from benchmarks.metrics import compute_coverage, compute_rmse
from benchmarks.speed.timing import Record, get_peak_gigabytes

TEST_ROW_COUNT = 2000
ENGINES = {"cmde": "auto", "exact": "exact", "ensemble": "ensemble"}


def simulate_smooth_problem(row_count: int, column_count: int, seed: int) -> Problem:
    """Return a confounded study with a smooth effect. `column_count` must be at least 10."""

    def draw_rows(count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        x = rng.normal(size=(column_count, count))
        effect = np.logaddexp(x[0], 0.5 * x[1]) + 0.5 * np.tanh(x[2]) * expit(2 * x[3])
        effect += 0.4 * np.exp(-(x[6] ** 2)) - 0.1 * x[9]
        t = rng.binomial(1, expit(0.4 * x[0] - 0.5 * np.tanh(x[4]) + 0.2))
        baseline = np.cos(x[4] - x[5]) + 0.5 * x[0] * np.tanh(x[7]) + 0.3 * x[8:].mean(axis=0)
        y = baseline + t * effect + rng.normal(size=count)
        return pd.DataFrame(x.T, copy=False).add_prefix("x"), t, y, effect

    x, t, y, _ = draw_rows(row_count, np.random.default_rng([seed, 0]))
    x_test, _, _, effect = draw_rows(TEST_ROW_COUNT, np.random.default_rng([seed, 1]))
    return Problem(Task(x, t, y, x_test), effect[:, None])


def load_problem(name: str, index: int, data_directory: Path) -> Problem:
    """Return data set `index` of `name`: `"ihdp"`, `"acic"`, or a shape such as `"1000x30"`."""
    if name in PUBLIC_BENCHMARKS:
        return PUBLIC_BENCHMARKS[name].load(data_directory, index)
    return simulate_smooth_problem(*map(int, name.split("x")), seed=index)


def import_method(method: str) -> Callable[[Task], Any]:
    """Import the function of `method`. Only its own environment has its dependencies."""
    if method in ENGINES:
        from benchmarks.accuracy.cmde import run_cmde

        return functools.partial(run_cmde, engine=ENGINES[method])
    from benchmarks.accuracy import peers

    options = {"job_count": -1} if method == "causal_forest" else {}
    return functools.partial(peers.METHODS[method], **options)


def measure_speed(
    method: str, problem: str, fit_count: int, data_directory: str, launch_time: float
) -> Iterator[Record]:
    """Yield one record for `fit_count` fits, each to a different data set of `problem`.

    The cold time runs from `launch_time`, a Unix time, and covers the imports and the first fit.
    The warm time is the median of the other fits. The errors are those of the first fit.
    """
    run_method = import_method(method)
    startup_seconds, fit_seconds, scores = time.time() - launch_time, [], {}
    for index in range(1, fit_count + 1):
        task, truth, *_ = load_problem(problem, index, Path(data_directory))
        start_time = time.perf_counter()
        estimate = run_method(task)
        fit_seconds.append(time.perf_counter() - start_time)
        scores = scores or {
            "pehe": compute_rmse(estimate.effect, truth),
            "coverage": compute_coverage(estimate.lower, estimate.upper, truth),
            "best_constant": truth.std(),
        }
    yield {
        "problem": problem,
        "method": method,
        "cold": startup_seconds + fit_seconds[0],
        "first_fit": fit_seconds[0],
        "warm": np.median(fit_seconds[1:]) if fit_count > 1 else np.nan,
        "gigabytes": get_peak_gigabytes(),
        **scores,
    }
