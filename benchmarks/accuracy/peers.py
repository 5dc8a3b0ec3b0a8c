"""The peers. They run in their own environment, so this module does not import `cmde_jax`."""

import numpy as np
from cmgp import CMGP
from econml.dml import CausalForestDML, LinearDML
from econml.metalearners import XLearner
from stochtree import BCFModel, OutcomeModel

from benchmarks.accuracy.boosting import make_classifier, make_regressor
from benchmarks.accuracy.settings import BCF_SETTINGS, CMGP_SETTINGS, DML_SETTINGS
from benchmarks.accuracy.task import Estimate, Task, encode_covariates, extend_to_many_arms


def _make_dml_options() -> dict[str, object]:
    """Return the arguments of EconML's DML estimators, with LightGBM as the nuisance models."""
    return {
        "model_y": make_regressor(),
        "model_t": make_classifier(),
        "discrete_treatment": True,
        **DML_SETTINGS,
    }


def run_constant(task: Task) -> Estimate:
    """Estimate one effect for all rows, by double machine learning."""
    model = LinearDML(**_make_dml_options()).fit(task.y, task.t, W=encode_covariates(task)[0])
    fields = model.const_marginal_effect(), *model.const_marginal_effect_interval()
    return Estimate(*(np.tile(field.ravel(), (len(task.x_test), 1)) for field in fields))


def run_x_learner(task: Task) -> Estimate:
    """Fit EconML's X-learner with LightGBM."""
    x, x_test = encode_covariates(task)
    model = XLearner(models=make_regressor()).fit(task.y, task.t, X=x)
    return Estimate.from_effect(model.const_marginal_effect(x_test).reshape(len(x_test), -1))


def run_causal_forest(task: Task, job_count: int = 1) -> Estimate:
    """Fit EconML's causal forest with `job_count` parallel jobs."""
    x, x_test = encode_covariates(task)
    model = CausalForestDML(n_jobs=job_count, **_make_dml_options()).fit(task.y, task.t, X=x)
    effect = model.const_marginal_effect(x_test)
    return Estimate(effect, *model.const_marginal_effect_interval(x_test))


@extend_to_many_arms
def run_bcf(task: Task) -> Estimate:
    """Fit a Bayesian causal forest, with a probit link for a binary outcome."""
    x, x_test = encode_covariates(task)
    is_binary = np.isin(task.y, [0, 1]).all()
    options = dict(BCF_SETTINGS["general_params"])
    if is_binary:
        options["outcome_model"] = OutcomeModel(outcome="binary", link="probit")
    model = BCFModel()
    model.sample(x, task.t, task.y, **BCF_SETTINGS | {"general_params": options})
    ones = np.ones(len(x_test))
    scale = "probability" if is_binary else "linear"
    draws = model.compute_contrast(x_test, x_test, 0 * ones, ones, scale=scale)
    return Estimate(draws.mean(axis=1), *np.quantile(draws, [0.025, 0.975], axis=1))


@extend_to_many_arms
def run_cmgp(task: Task) -> Estimate:
    """Fit a causal multi-task Gaussian process."""
    x, x_test = encode_covariates(task)
    model = CMGP(x, task.t, task.y, **CMGP_SETTINGS)
    return Estimate.from_effect(model.predict(x_test).ravel())


METHODS = {
    "constant": run_constant,
    "x_learner": run_x_learner,
    "causal_forest": run_causal_forest,
    "bcf": run_bcf,
    "cmgp": run_cmgp,
}
