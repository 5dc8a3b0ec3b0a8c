"""`CMDE` with its default settings, as a benchmark method."""

import inspect
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.task import Task
from cmde_jax import CMDE


class CMDEEstimate(NamedTuple):
    """The fields of `Estimate`, and the engine and the likelihood that computed them.

    `treated_effect` holds the sample effect on the treated and its bounds. They are NaN unless the
    task is in sample.
    """

    effect: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    engine: str
    likelihood: str
    treated_effect: np.ndarray


def estimate_treated_effect(estimator: CMDE, task: Task) -> np.ndarray:
    """Return the sample effect on the treated rows of `task`, and its 95% bounds."""
    x = task.x[task.t == 1]
    # The release has no `population` parameter.
    has_option = "population" in inspect.signature(estimator.ate_interval).parameters
    bounds = estimator.ate_interval(x, **({"population": False} if has_option else {}))
    return np.array([estimator.ate(x), *bounds])


def run_cmde(task: Task, engine: str = "auto", seed: int = 0) -> CMDEEstimate:
    """Fit `CMDE` with `engine` and `seed` to the table of `task`, and to any images."""
    x, x_test = task.x, task.x_test
    if task.images is not None:
        x, x_test = {"image": task.images, "table": x}, {"image": task.images_test, "table": x_test}
    estimator = CMDE(seed=seed, engine=engine).fit(task.y, task.t, X=x)
    effects = estimator.effects(x_test).to_numpy()  # Three columns for each treated arm.
    likelihood = getattr(estimator, "likelihood_", None)  # The release has no such attribute.
    return CMDEEstimate(
        *(effects[:, offset::3] for offset in range(3)),
        estimator.engine_,
        "" if likelihood is None else type(likelihood).__name__,
        estimate_treated_effect(estimator, task) if task.is_in_sample else np.full(3, np.nan),
    )


def run_cmde_without_images(task: Task) -> CMDEEstimate:
    """Fit `CMDE` to the table of `task` only."""
    return run_cmde(task._replace(images=None))
