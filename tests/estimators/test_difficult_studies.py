"""The default settings on studies in which a regularised estimator is easily biased.

These are smaller versions of cases that `benchmarks.coverage` measures over 40 data sets.
"""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from cmde_jax import CMDE, SIN, InputWarning, evaluation, load
from tests.estimators.assertions import (
    Z_95,
    assert_calibrated,
    assert_width,
    compute_coverage,
    compute_rms,
)
from tests.estimators.studies import ROW_COUNT, add_sites, draw_covariates

pytestmark = [
    pytest.mark.integration,
    pytest.mark.filterwarnings("ignore::cmde_jax.errors.OverlapWarning"),
]


def estimate_with_confounding_sites(rng):
    """Return the interval of an effect of 1, confounded by sites of two rows each."""
    site_effect = np.tile(rng.normal(size=ROW_COUNT // 2), 2)
    X = add_sites(draw_covariates(rng, "abcd"), 150)
    t = rng.binomial(1, expit(1.2 * site_effect))
    return CMDE().fit(rng.normal(2 * site_effect + t), t, X=X).ate_interval()


def estimate_with_rare_responders(rng):
    """Return the interval of an effect of 2.2, of which 1.2 comes from 6% of the rows."""
    X = draw_covariates(rng)
    t = rng.binomial(1, 0.5, ROW_COUNT)
    y = rng.normal(X.a + t, 0.5) + 10 * (2 * t - 1) * (rng.random(ROW_COUNT) < 0.06)
    return CMDE().fit(y, t, X=X).ate_interval()


def estimate_slope(y, dose, X, engine="auto"):
    return SIN(engine=engine).fit(y, dose, X=X).ate_interval(T0=-0.5, T1=0.5)


def estimate_dose_by_site(rng):
    """Return the interval of a slope of 1, confounded by sites of two rows each."""
    site_effect = np.tile(rng.normal(size=ROW_COUNT // 2), 2)
    X = add_sites(draw_covariates(rng, "ab"), 150)
    dose = rng.normal(site_effect)
    return estimate_slope(rng.normal(2 * site_effect + dose), dose, X)


def estimate_dose_by_step(rng):
    """Return the interval of a slope of 0, confounded by a step in one column."""
    X = draw_covariates(rng, "abcd")
    return estimate_slope(rng.normal(3 * (X.a > 0)), rng.normal(np.sign(X.a), 0.4), X)


def estimate_dose_by_line(rng, engine):
    """Return the interval of a slope of 1, where one column nearly determines the dose."""
    X = draw_covariates(rng, "abcd")
    dose = rng.normal(X.a, 0.3)
    return estimate_slope(rng.normal(3 * X.a + dose), dose, X, engine)


@pytest.mark.parametrize(
    ("estimate_interval", "truth", "max_bias", "documented_width"),
    [
        (estimate_with_confounding_sites, 1, 0.3, 1.31),
        (estimate_with_rare_responders, 2.2, 0.4, 0.95),
        (estimate_dose_by_site, 1, 0.2, 0.89),
        (estimate_dose_by_step, 0, 0.2, 1.19),
        (partial(estimate_dose_by_line, engine="two_stage"), 1, 0.3, 1.82),
    ],
    ids=["sites", "rare responders", "dose by site", "dose by step", "two stages"],
)
def test_ate_is_unbiased_at_the_documented_width(
    estimate_interval, truth, max_bias, documented_width
):
    """Most of these intervals are conservative, as docs/accuracy.md records for 400 rows."""
    bounds = np.transpose([estimate_interval(np.random.default_rng(seed)) for seed in range(4)])
    assert abs(bounds.mean() - truth) < max_bias
    assert compute_coverage(bounds, truth) >= 3 / 4
    standard_error = documented_width / (2 * Z_95) * np.sqrt(400 / ROW_COUNT)
    assert_width(bounds, standard_error, min_ratio=np.sqrt(0.5))


@pytest.fixture(scope="module")
def site_study(tmp_path_factory):
    """Return `X`, effects that vary over 60 sites, and an estimator that was saved and loaded."""
    rng = np.random.default_rng(0)
    path = tmp_path_factory.mktemp("sites") / "model"
    X = add_sites(draw_covariates(rng, "abcd"), 60)
    t = rng.permutation(ROW_COUNT) % 2
    effect = np.resize(1 + 2 * rng.normal(size=60), ROW_COUNT)
    CMDE().fit(rng.normal(effect * t, 0.5), t, X=X).save(path)
    return X, effect, load(path)


def test_effects_follow_the_levels_of_a_high_cardinality_column(site_study):
    X, effect, model = site_study
    assert compute_rms(model.effect(X) - effect) < 0.5 * effect.std()
    assert_calibrated(model.effect_interval(X), effect)
    assert_allclose(model.effects(X), model.effects(), atol=1e-6)
    new_rows = X[effect > 2].assign(a=X.a + 0.01)
    assert model.ate(new_rows) == pytest.approx(effect[effect > 2].mean(), abs=0.4)
    held_out = evaluation.held_out(model)
    assert np.corrcoef(held_out.effects[:, 1], effect[held_out.rows])[0, 1] > 0.3


def test_effect_interval_of_an_unseen_level_spans_the_variation_between_levels(site_study):
    X, effect, model = site_study
    with pytest.warns(InputWarning, match="not seen in training"):
        bounds = model.effect_interval(X.assign(site="new site"))
    assert_calibrated(bounds, effect)
    assert np.ptp(bounds, axis=0).mean() > 1.5 * np.ptp(model.effect_interval(X), axis=0).mean()
