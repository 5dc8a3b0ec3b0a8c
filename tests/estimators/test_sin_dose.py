"""`SIN` on doses and vectors, in Python and on the command line."""

import functools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from cmde_jax import SIN, InputError
from cmde_jax.cli import main
from tests.estimators.assertions import assert_bounds_agree, assert_calibrated, compute_rms
from tests.estimators.studies import ROW_COUNT, draw_covariates

pytestmark = pytest.mark.integration
RNG = np.random.default_rng(100)
X = draw_covariates(RNG, "abcd")
DOSE = np.round(100 * expit(0.7 * X.a + RNG.normal(size=ROW_COUNT))).to_numpy()
DOSE_GRID = np.linspace(10, 90, 9)
SEEDS = range(6)


def compute_response(dose):
    return (2 * X.a + (2 + X.b) * np.sin(dose / 30)).to_numpy()


def draw_outcomes(seed):
    return np.random.default_rng(seed).normal(compute_response(DOSE), 0.43)


@functools.cache
def fit_dose(seed, engine):
    return SIN(engine=engine).fit(draw_outcomes(seed), DOSE, X=X)


def compute_curve_bounds(model):
    return model.dose_response(doses=DOSE_GRID, population=False)[["lower", "upper"]].T.to_numpy()


def test_dose_response_recovers_a_confounded_curve_with_calibrated_intervals():
    bounds = np.stack([compute_curve_bounds(fit_dose(seed, "exact")) for seed in SEEDS], axis=1)
    truth = np.array([compute_response(dose).mean() for dose in DOSE_GRID])
    assert compute_rms(bounds.mean(axis=0) - truth) < 0.25 * truth.std()
    assert_calibrated(bounds, truth)


def test_effect_beats_the_best_constant_and_agrees_with_dose_response():
    truth = compute_response(50) - compute_response(10)
    effects = np.array([fit_dose(seed, "exact").effect(X, 10, 50) for seed in SEEDS])
    assert compute_rms(effects - truth) < 0.4 * truth.std()
    curve = fit_dose(0, "exact").dose_response(doses=DOSE_GRID).set_index("dose")
    assert curve.effect[50] == pytest.approx(fit_dose(0, "exact").ate(X, 10, 50), abs=1e-4)


def test_ensemble_intervals_agree_with_the_exact_engine():
    models = fit_dose(0, "ensemble"), fit_dose(0, "exact")
    assert_bounds_agree(*map(compute_curve_bounds, models))
    assert_bounds_agree(*(model.effect_interval(X, T0=10, T1=50) for model in models))


def test_commands_are_invariant_to_the_unit_and_offset_of_a_dose(tmp_path):
    path = tmp_path / "data.csv"
    model = fit_dose(0, "exact")
    table = X.assign(mg=DOSE / 1000 + 273, y=draw_outcomes(0))
    table.to_csv(path, sep=";", decimal=",", index=False)
    command = f"fit {path} --treatment mg --treatment-kind dose --outcome y --out {tmp_path}"
    assert main(command.split()) == 0
    curve, effects = (pd.read_csv(tmp_path / name) for name in ("dose_response.csv", "effects.csv"))
    assert_allclose(curve.iloc[:, 1:], model.dose_response().iloc[:, 1:], atol=1e-3)
    assert_allclose(effects.effect, model.effect(X, DOSE.min(), DOSE), atol=1e-3)
    assert (tmp_path / "dose_response.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "summary.json").read_text("utf-8"))["treatment_kind"] == "dose"

    assert main(f"predict {tmp_path} {path} --out {tmp_path}/predicted.csv".split()) == 0
    predicted = pd.read_csv(tmp_path / "predicted.csv")
    assert_allclose(predicted.iloc[:, -3:], effects.iloc[:, -3:], atol=1e-6)


def test_effect_of_a_vector_on_a_binary_outcome_is_accurate_and_in_range():
    x = np.random.default_rng(0).normal(size=(400, 2))  # No other test has this kind of fit.
    vectors = np.random.default_rng(1).normal(size=(400, 3))
    y = np.random.default_rng(2).random(400) < expit(x[:, 0] + 2 * vectors[:, 1])
    model = SIN().fit(y, vectors, X=x)
    truth = expit(x[:, 0] + 2) - expit(x[:, 0] - 2)
    assert compute_rms(model.effect(x, [0, -1, 0], [0, 1, 0]) - truth) < 0.12
    assert np.abs(model.effect_interval(x, 1e-6, T0=[0, -9, 0], T1=[0, 9, 0])).max() <= 1
    assert_array_equal(model.effect(x[:1], vectors[0], vectors[:5])[0], 0)
    with pytest.raises(InputError, match="vector of 3 numbers"):
        model.effect(x, [0, 1], [1, 0])
