"""DoWhy's target units, on a study in which the treated benefit more than the controls."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from cmde_jax import InputError

dowhy = pytest.importorskip("dowhy")
pytestmark = pytest.mark.integration


def simulate_study(seed, row_count=400, shift=0.0):
    rng = np.random.default_rng(seed)
    severity, noise = rng.normal(size=(2, row_count))
    severity += shift
    region = rng.choice(["north", "south", "west"], row_count)
    is_treated = rng.random(row_count) < expit(1.2 * severity)
    effect = 2 + 2 * severity + (region == "north")
    columns = {
        "severity": severity,
        "region": region,
        "arm": np.where(is_treated, "drug", "placebo"),
        "y": severity + is_treated * effect + 0.5 * noise,
    }
    index = rng.permutation(row_count) + 1000
    return pd.DataFrame(columns, index), pd.Series(effect, index)


DATA, EFFECT = simulate_study(0)
IS_TREATED = DATA.arm == "drug"


@pytest.fixture(scope="module", params=[[], ["region"], ["severity", "region"]], ids=str)
def model(request):
    causes = ["severity", "region"]
    return dowhy.CausalModel(DATA, "arm", "y", common_causes=causes, effect_modifiers=request.param)


def estimate_effect(model, target_units, **options):
    method_name = "backdoor.cmde_jax.dowhy.Estimator"
    return model.estimate_effect(
        model.identify_effect(proceed_when_unidentifiable=True),
        method_name=method_name,
        target_units=target_units,
        confidence_intervals=True,
        fit_estimator=model.get_estimator(method_name) is None,
        **{"control_value": "placebo", "treatment_value": "drug"} | options,
    )


@pytest.mark.parametrize(
    ("target_units", "mask"),
    [
        ("ate", DATA.y.notna()),
        ("att", IS_TREATED),
        ("atc", ~IS_TREATED),
        (lambda data: data.severity > 0.3, DATA.severity > 0.3),
        (DATA[DATA.severity < 0].reset_index(drop=True), DATA.severity < 0),
    ],
    ids=["ate", "att", "atc", "callable", "frame"],
)
def test_estimator_averages_over_target_units(model, target_units, mask):
    estimate = estimate_effect(model, target_units)
    expected = EFFECT[mask].mean()
    lower, upper = estimate.get_confidence_intervals()
    assert abs(estimate.value - expected) < 0.3
    assert lower < expected < upper < lower + 1.5
    assert_allclose((lower + upper) / 2, estimate.value, atol=1e-5)


def test_estimator_averages_over_new_units(model):
    units, effect = simulate_study(1, shift=0.6)
    estimate = estimate_effect(model, units[["severity", "region"]])
    lower, upper = estimate.get_confidence_intervals()
    assert lower < effect.mean() < upper < lower + 1.5


def test_estimator_matches_cmde_ate(model):
    estimate = estimate_effect(model, "ate")
    estimator = estimate.estimator.estimator
    arms = {"T0": "placebo", "T1": "drug"}
    assert_allclose(estimate.value, estimator.ate(**arms), rtol=1e-6)
    interval = estimate.get_confidence_intervals(confidence_level=0.8)
    assert_allclose(interval, estimator.ate_interval(alpha=0.2, **arms), rtol=1e-6)


def test_estimator_reports_inference(model):
    estimate = estimate_effect(model, "ate")
    assert 0 < estimate.get_standard_error() < 0.3
    assert estimate.test_stat_significance()["p_value"] < 1e-6


def test_estimate_is_unchanged_by_later_estimate(model):
    estimate = estimate_effect(model, "ate")
    expected = estimate.get_confidence_intervals(confidence_level=0.8)
    estimate_effect(model, "att")
    assert_allclose(estimate.get_confidence_intervals(confidence_level=0.8), expected)
    assert "Target units: ate" in str(estimate)


@pytest.mark.parametrize(
    ("target_units", "options", "message"),
    [
        ("treated", {}, "must be 'ate'"),
        (lambda data: data.severity > 100, {}, "selects no rows"),
        (lambda data: data.severity, {}, r"boolean for each row.*float64 and shape \(400,\)"),
        (pd.DataFrame({"other": [1]}), {}, "Add them"),
        ("att", {"treatment_value": 1}, "treatment_value is '1'"),
    ],
)
def test_estimator_rejects_invalid_target(model, target_units, options, message):
    with pytest.raises(InputError, match=message):
        estimate_effect(model, target_units, **options)
