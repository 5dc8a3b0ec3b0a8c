"""The baselines from third-party packages. They run in the peers' environment."""

import functools
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from causalml.inference.jax import CEVAE
from econml.metalearners import XLearner
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from stochtree import BARTModel

from benchmarks.accuracy import peers
from benchmarks.accuracy.task import Estimate, Task
from benchmarks.result_cache import compute_if_missing

EffectPredictor = Callable[[np.ndarray], np.ndarray]
Learner = Callable[[np.ndarray, np.ndarray, np.ndarray], EffectPredictor]  # Takes x, t and y.
MAX_CMGP_ROW_COUNT = 400


class _BARTRegressor(RegressorMixin, BaseEstimator):
    """stochtree's BART with the interface of scikit-learn."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        self.model_ = BARTModel()
        self.model_.sample(x.copy(), y.ravel().astype(float), general_params={"random_seed": 0})
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.model_.predict(x.copy(), type="mean", terms="y_hat")


def _make_propensity_model() -> BaseEstimator:
    return make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500))


def _make_forest(leaf_size: int) -> RandomForestRegressor:
    return RandomForestRegressor(60, min_samples_leaf=leaf_size, max_features=0.33, random_state=0)


def _make_x_learner(model: BaseEstimator) -> Learner:
    return lambda x, t, y: (
        XLearner(models=model, propensity_model=_make_propensity_model()).fit(y, t, X=x).effect
    )


def _select_by_r_loss(task: Task, learners: list[Learner]) -> Estimate:
    """Fit `learners` to four fifths of the rows, and use the one of lowest R-loss on the others."""
    x, t, y, train_count = task.x.to_numpy(float), task.t, task.y, len(task.y) * 4 // 5
    train, validation = slice(train_count), slice(train_count, None)
    predictors = [learner(x[train], t[train], y[train]) for learner in learners]
    outcome_model = _make_forest(10).fit(x[train], y[train])
    propensity_model = _make_propensity_model().fit(x[train], t[train])
    y_residuals = y[validation] - outcome_model.predict(x[validation])
    t_residuals = t[validation] - propensity_model.predict_proba(x[validation])[:, 1]

    def compute_r_loss(predict_effect: EffectPredictor) -> float:
        return np.mean((y_residuals - t_residuals * predict_effect(x[validation])) ** 2)

    return Estimate.from_effect(min(predictors, key=compute_r_loss)(task.x_test.to_numpy(float)))


def run_x_forest(task: Task) -> Estimate:
    """Fit an X-learner with random forests, whose leaf size is chosen by R-loss."""
    return _select_by_r_loss(task, [_make_x_learner(_make_forest(size)) for size in (5, 20, 80)])


def run_x_bart(task: Task) -> Estimate:
    """Fit an X-learner with BART."""
    predict_effect = _make_x_learner(_BARTRegressor())(task.x.to_numpy(float), task.t, task.y)
    return Estimate.from_effect(predict_effect(task.x_test.to_numpy(float)))


def run_cevae(task: Task) -> Estimate:
    """Fit causalml's CEVAE, whose number of steps is chosen by R-loss."""
    is_binary = np.isin(task.y, [0, 1]).all()
    centre, scale = (0, 1) if is_binary else (task.y.mean(), task.y.std())

    def fit_cevae(step_count: int, x: np.ndarray, t: np.ndarray, y: np.ndarray) -> EffectPredictor:
        scaler, batch_size = StandardScaler().fit(x), min(100, len(y))
        row_count = len(y) - len(y) % batch_size
        x, t, y = (values[:row_count] for values in (scaler.transform(x), t, y))
        model = CEVAE(
            "bernoulli" if is_binary else "normal",
            hidden_dim=64,
            num_layers=2,
            batch_size=batch_size,
            num_epochs=max(step_count * batch_size // row_count, 1),
            learning_rate=5e-3,
            num_samples=30,
        )
        model.fit(X=x, treatment=t, y=(y - centre) / scale)
        return lambda x_test: scale * np.ravel(model.predict(scaler.transform(x_test)))

    return _select_by_r_loss(task, [functools.partial(fit_cevae, count) for count in (150, 600)])


def run_cmgp(task: Task) -> Estimate:
    """Fit CMGP, whose time is cubic, to `MAX_CMGP_ROW_COUNT` rows taken from each arm in turn."""
    index_in_arm = pd.Series(task.t).groupby(task.t).cumcount().to_numpy()
    indices = np.argsort(index_in_arm, kind="stable")[:MAX_CMGP_ROW_COUNT]
    scaler = StandardScaler().set_output(transform="pandas").fit(task.x)
    x, x_test = scaler.transform(task.x.iloc[indices]), scaler.transform(task.x_test)
    if x.shape[1] == 1:  # The package fails on a single column.
        x, x_test = x.assign(zero=0.0), x_test.assign(zero=0.0)
    return peers.run_cmgp(Task(x, task.t[indices], task.y[indices], x_test))


METHODS = {
    "constant": peers.run_constant,
    "x_forest": run_x_forest,
    "x_bart": run_x_bart,
    "cevae": run_cevae,
    "cmgp": run_cmgp,
}

if __name__ == "__main__":  # The parent process pickles the jobs to standard input.
    for method, path, x, t, y, x_test in pickle.load(sys.stdin.buffer):
        x, x_test = (pd.DataFrame(values).add_prefix("x") for values in (x, x_test))
        compute_if_missing(Path(path), METHODS[method], Task(x, np.array(t), np.array(y), x_test))
