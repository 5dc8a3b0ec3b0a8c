"""One fit of each kind, through the public interface, and the results that are pinned for it."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from cmde_jax import CMDE, SIN, InputWarning, evaluation
from cmde_jax.data.simulate import clinic, molecules, shapes

EXPECTED_PATH = Path(__file__).with_name("expected.npz")
QUERY_ROW_COUNT = 12


class Case(NamedTuple):
    """A function that fits an estimator, and one that returns its results by name."""

    fit: Callable
    query: Callable


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("abcd"))


def make_new_table():
    """Return rows that no fit has seen. One has a missing value."""
    table = make_table(QUERY_ROW_COUNT, seed=99)[1]
    table.loc[3, "a"] = np.nan
    return table


def query_arms(estimator, X):
    return {
        "effects": estimator.effects(X),
        "training_effects": estimator.effects()[:QUERY_ROW_COUNT],
        "outcomes": estimator.outcomes(X),
        "summary": estimator.summary(),
        "new_summary": estimator.summary(X, population=False),
    }


def query_treatments(estimator, X, **pair):
    return {
        "effects": estimator.effects(X, **pair),
        "outcome": estimator.outcome(X, pair["T1"]),
        "ate": [estimator.ate(X, **pair), *estimator.ate_interval(X, **pair)],
    }


def fit_exact():
    study = clinic(300, seed=0)
    return CMDE(engine="exact").fit(study.Y, study.T, X=study.X)


def query_exact(estimator):
    held_out = evaluation.held_out(estimator, **get_arguments(clinic(200, seed=2)))
    return query_arms(estimator, clinic(QUERY_ROW_COUNT, seed=1).X) | {
        "subset_summary": estimator.summary(clinic(300, seed=0).X[:100]),
        "sensitivity": evaluation.sensitivity(estimator),
        "balance": evaluation.balance(estimator),
        "projection": evaluation.projection(estimator),
        "effect_curve": evaluation.effect_curve(estimator, "age"),
        "calibration": evaluation.calibration(held_out),
    }


def get_arguments(study):
    return {"Y": study.Y, "T": study.T, "X": study.X}


def fit_three_arms():
    rng, X = make_table(300, seed=1)
    t = np.digitize(2 * X.a + rng.logistic(size=300), [-1, 1])
    y = X.a + t * (1 + X.b) + rng.normal(size=300)
    return CMDE(engine="ensemble", control="low").fit(y, np.take(["none", "low", "high"], t), X=X)


def fit_binary():
    rng, X = make_table(300, seed=2)
    stores = rng.integers(70, size=300)
    t = rng.binomial(1, expit(X.b))
    y = rng.binomial(1, expit(X.a + X.b + t + 2 * np.sin(stores)))
    table = X[["a", "c"]].assign(store=[f"store {index}" for index in stores])
    return CMDE().fit(y, t, X=table, W=X[["b"]])


def query_binary(estimator):
    X = make_new_table().assign(store=[f"store {index}" for index in range(QUERY_ROW_COUNT)])
    ratios = [estimator.risk_ratio(X), *estimator.risk_ratio_interval(X)]
    return query_arms(estimator, X) | {"log_risk_ratio": np.log(ratios)}


def fit_clustered():
    rng, X = make_table(300, seed=3)
    groups = np.arange(300) // 6
    t = rng.binomial(1, expit(X.a))
    y = X.a + X.d + t * (1 + X.b) + rng.normal(size=50)[groups] + rng.normal(size=300)
    design = {"sample_weight": rng.uniform(1, 3, 300), "groups": groups, "propensity": expit(X.a)}
    return CMDE().fit(y, t, X=X[["a", "b", "c"]], W=X[["d"]], **design)


def fit_large():
    rng, X = make_table(2200, seed=4)
    t = rng.binomial(1, expit(X.a))
    return CMDE().fit(X.a * X.c + t * (1 + X.b * X.d) + rng.normal(size=2200), t, X=X)


def fit_images():
    return CMDE().fit(**get_arguments(shapes(300, seed=0)))


def fit_dose(binary=False, engine="auto"):
    rng, X = make_table(300, seed=5)
    dose = 5 * expit(X.a + rng.normal(size=300))
    y = X.a + np.sqrt(dose) * (1 + X.b) + rng.normal(size=300)
    return SIN(engine=engine).fit(y > 1 if binary else y, dose, X=X)


def query_dose(estimator):
    X = make_new_table()
    results = query_treatments(estimator, X, T0=1.0, T1=np.linspace(0.5, 4, len(X)))
    return results | {"dose_response": estimator.dose_response(X, [1.0, 2.5])}


def fit_molecules(engine="auto"):
    study = molecules(300, seed=0)
    return SIN(engine=engine).fit(**get_arguments(study))


def query_molecules(estimator):
    study = molecules(QUERY_ROW_COUNT, seed=1)
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        unseen_element = estimator.effects(study.X, T0="CCO", T1="CCS")
    return query_treatments(estimator, study.X, T0="CCO", T1=study.T) | {
        "unseen_element": unseen_element,
        "rank": estimator.rank(study.X[:2], study.candidates[:20], top=2)[["outcome", "lower"]],
    }


def query_table(estimator):
    return query_arms(estimator, make_new_table())


CASES = {
    "exact": Case(fit_exact, query_exact),
    "three_arms": Case(fit_three_arms, query_table),
    "binary": Case(fit_binary, query_binary),
    "clustered": Case(fit_clustered, query_table),
    "large": Case(fit_large, query_table),
    "images": Case(fit_images, lambda fitted: query_arms(fitted, shapes(12, seed=1).X)),
    "dose": Case(lambda: fit_dose(engine="ensemble"), query_dose),
    "binary_dose": Case(lambda: fit_dose(binary=True), query_dose),
    "molecules": Case(fit_molecules, query_molecules),
    "two_stage": Case(lambda: fit_molecules("two_stage"), query_molecules),
}


def compute_results(name, estimator):
    """Return the numeric results of the case `name`, keyed by `name/result`."""
    return {
        f"{name}/{key}": pd.DataFrame(value).select_dtypes("number").to_numpy(float)
        for key, value in CASES[name].query(estimator).items()
    }
