"""The methods of the structured benchmark: `SIN` with each engine, and the published forms."""

from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.structured.baselines import run_baselines
from benchmarks.structured.simulators import Task
from cmde_jax import SIN
from cmde_jax.causal.config import EstimationConfig
from cmde_jax.causal.structured_model import StructuredModel, sum_terms
from cmde_jax.causal.structured_problem import VARIANCE_INFLATION_FACTOR
from cmde_jax.causal.structured_study import read_structured_data
from cmde_jax.data import Dataset
from cmde_jax.inference.two_stage import TWO_STAGE, train_members
from cmde_jax.preprocessing.arguments import FitArguments


class SINResult(NamedTuple):
    """The outcomes under `Task.top_treatments`, and the 95% bounds of `Problem.swap_effects`."""

    outcomes: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def run_sin(task: Task, engine: str = "auto") -> SINResult:
    """Fit `SIN` with `engine`."""
    return _predict_test_rows(
        SIN(engine=engine).fit(task.y, _get_treatments(task, task.t), X=task.x), task
    )


def run_published(task: Task) -> SINResult:
    """Train one member of the two-stage engine's networks, on the covariates alone."""
    arguments = FitArguments(task.y, _get_treatments(task, task.t), task.x)
    data = read_structured_data(arguments, None, "auto", np.random.default_rng(0))
    study, rows = data.study, Dataset.from_numpy(data.units.matrix, data.t, data.y)
    member, _, _ = next(train_members(rows, data.columns, study.pack_graphs(data.distinct), 0))
    term = member, ("covariates", "graph_index"), 1.0, VARIANCE_INFLATION_FACTOR
    posterior = sum_terms(study, data.units, np.zeros(1 + rows.x.shape[1]), [term])
    estimator = SIN(engine=TWO_STAGE)
    estimator._model = StructuredModel(study, posterior, TWO_STAGE, EstimationConfig(), None)
    return _predict_test_rows(estimator, task)


def _predict_test_rows(estimator: SIN, task: Task) -> SINResult:
    """Return the predictions of the fitted `estimator` for the test rows of `task`."""
    x = np.repeat(task.x_test, task.top_treatments.shape[1], axis=0)
    outcomes = estimator.outcome(x, _get_treatments(task, task.top_treatments))
    x = np.tile(task.x_test[: len(task.swaps)], (2, 1))
    controls, alternatives = np.tile(task.swaps[:, 0], 2), task.swaps[:, 1:].T
    bounds = estimator.effect_interval(
        x, T0=_get_treatments(task, controls), T1=_get_treatments(task, alternatives)
    )
    return SINResult(outcomes.reshape(task.top_treatments.shape), *np.reshape(bounds, (2, 2, -1)))


def _get_treatments(task: Task, indices: np.ndarray) -> list:
    """Return the treatments at `indices` in `task.treatments`, as a flat list."""
    return [task.treatments[index] for index in indices.ravel()]


METHODS = {
    "auto": run_sin,
    "published": run_published,
    "baselines": run_baselines,
    "ensemble": partial(run_sin, engine="ensemble"),
    "two_stage": partial(run_sin, engine="two_stage"),
}
