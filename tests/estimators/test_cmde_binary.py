"""`CMDE` on binary outcomes: risk differences and risk ratios."""

import functools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import binomtest

from cmde_jax import CMDE, InputError
from cmde_jax.cli import main
from tests.estimators.assertions import (
    assert_bounds_agree,
    assert_calibrated,
    assert_nominal_coverage,
    assert_width,
    compute_rms,
)
from tests.estimators.studies import ROW_COUNT, draw_covariates

pytestmark = [
    pytest.mark.integration,
    pytest.mark.filterwarnings("ignore::cmde_jax.errors.OverlapWarning"),
]
SEEDS = range(8)


@functools.cache
def fit_three_arms(seed, engine):
    """Return an estimator, its `X`, and the true risks under the arms "none" and "high"."""
    rng = np.random.default_rng(seed)
    X = draw_covariates(rng, "abcd")
    t = rng.integers(3, size=ROW_COUNT)
    risks = expit(X[["a"]].to_numpy() - 1.5 + np.outer(1 + 1.5 * X.b, [0, 1, 1.5]))
    y = rng.random(ROW_COUNT) < np.choose(t, risks.T)
    arms = np.take(["none", "low", "high"], t)
    return CMDE(engine=engine, control="none").fit(y, arms, X=X), X, risks[:, 0], risks[:, 2]


def test_risk_differences_beat_the_best_constant_with_calibrated_intervals():
    models, _, baseline, treated = zip(*(fit_three_arms(s, "ensemble") for s in SEEDS), strict=True)
    truth = np.subtract(treated, baseline)
    effects = np.array([model.effect(T1="high") for model in models])
    assert_calibrated(np.stack([model.effect_interval(T1="high") for model in models], 1), truth)
    assert compute_rms(effects - truth) < 0.6 * truth.std()


def test_risk_ratio_intervals_are_calibrated():
    models, _, baseline, treated = zip(*(fit_three_arms(s, "ensemble") for s in SEEDS), strict=True)
    bounds = np.stack([model.risk_ratio_interval(T1="high") for model in models], axis=1)
    assert_calibrated(np.log(bounds), np.log(treated) - np.log(baseline))


def test_summary_intervals_have_nominal_coverage_and_the_width_of_two_proportions():
    models, _, *risks = zip(*(fit_three_arms(seed, "ensemble") for seed in SEEDS), strict=True)
    baseline, treated = means = np.mean(risks, axis=(1, 2))
    variances = means * (1 - means) / (ROW_COUNT / 3)
    summaries = [model.summary().set_index("treatment").loc["high"] for model in models]
    bounds = np.transpose([(row.lower, row.upper) for row in summaries])
    assert_nominal_coverage(bounds, treated - baseline)
    assert_width(bounds, np.sqrt(variances.sum()))
    log_bounds = np.log([(row.risk_ratio_lower, row.risk_ratio_upper) for row in summaries]).T
    assert_nominal_coverage(log_bounds, np.log(treated / baseline))
    assert_width(log_bounds, np.sqrt(np.sum(variances / means**2)))


def test_ensemble_intervals_agree_with_the_exact_engine():
    exact, X, *_ = fit_three_arms(0, "exact")
    ensemble, *_ = fit_three_arms(0, "ensemble")
    for method in (CMDE.effect_interval, CMDE.ate_interval):
        assert_bounds_agree(method(ensemble, X, T1="high"), method(exact, X, T1="high"))
    assert_bounds_agree(*np.log([m.risk_ratio_interval(X, T1="high") for m in (ensemble, exact)]))


def test_effect_selects_among_three_text_arms_by_label():
    model, X, *_ = fit_three_arms(0, "ensemble")
    assert model.arms_ == ("none", "high", "low")
    assert_allclose(model.effects(X).upper_low, model.effect_interval(X, T1="low")[1])
    with pytest.raises(InputError, match="pass T1"):
        model.effect(X)


@pytest.mark.parametrize("engine", ["exact", "ensemble"])
def test_predictions_stay_in_range_far_from_the_training_rows(engine):
    model, X, *_ = fit_three_arms(0, engine)
    outcomes = model.outcomes(50 * X)
    assert np.all((outcomes >= 0) & (outcomes <= 1))
    assert np.abs(model.effect_interval(50 * X, 1e-6, T1="high")).max() <= 1
    assert_allclose(model.risk_ratio(50 * X, T1="low"), outcomes.low / outcomes.none)


@pytest.fixture
def no_control_events():
    """Return `X`, three equal arms, and a Boolean outcome that is true in no control row."""
    rng = np.random.default_rng(0)
    X = draw_covariates(rng, "abcd")
    T = rng.permutation(ROW_COUNT) % 3
    return X, T, (T > 0) & (rng.random(ROW_COUNT) < 0.2)


def test_risk_ratio_against_an_arm_without_events_has_a_finite_lower_bound(no_control_events):
    X, T, died = no_control_events
    model = CMDE(positive_label="dead").fit(np.where(died, "dead", "alive"), T, X=X)
    assert (model.summary().filter(like="risk_ratio").dtypes == "float64").all()
    summary = model.summary().iloc[0]
    assert summary.risk_ratio == summary.risk_ratio_upper == np.inf
    # Conditional on the number of events, the treated arm's count is binomial.
    event_count = died[T == 1].sum()
    fraction = binomtest(event_count, event_count).proportion_ci().low
    assert summary.risk_ratio_lower == pytest.approx(fraction / (1 - fraction), rel=0.3)
    lower, upper = model.risk_ratio_interval(T1=1)
    assert np.all(upper == np.inf)
    assert 0.1 < np.median(lower) < 2 * summary.risk_ratio_lower
    assert_allclose(model.risk_ratio_interval(T0=1, T1=0), [0 * lower, 1 / lower], rtol=0.02)


def test_fit_command_writes_an_infinite_risk_ratio_as_null(no_control_events, tmp_path, capsys):
    X, T, died = no_control_events
    X.assign(t=T, y=died).to_csv(tmp_path / "data.csv", index=False)
    command = f"fit {tmp_path}/data.csv --treatment t --outcome y --no-report --out {tmp_path}/out"
    assert main(command.split()) == 0
    contrast, _ = json.loads((tmp_path / "out/summary.json").read_text("utf-8"))["contrasts"]
    assert contrast["risk_ratio_upper"] is None
    assert contrast["risk_ratio_lower"] > 3
    assert "to ∞" in capsys.readouterr().out
