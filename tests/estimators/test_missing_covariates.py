"""Intervals for new rows in which the covariate that modifies the effect is missing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax import CMDE, SIN
from tests.estimators.assertions import Z_95, assert_calibrated, assert_width
from tests.estimators.studies import ROW_COUNT, fit_trial, simulate_trial

pytestmark = pytest.mark.integration
X, T, NOISE, Y = simulate_trial(0)
EFFECT, EFFECT_STD = 1 + 2 * X.c, 2


def test_effect_interval_includes_the_variance_of_a_missing_covariate():
    model = fit_trial(0)
    rows = X.assign(c=np.nan)
    bounds = np.array(model.effect_interval(rows))
    assert_calibrated(bounds, EFFECT)
    assert np.ptp(bounds, axis=0).mean() == pytest.approx(2 * Z_95 * EFFECT_STD, rel=0.2)
    assert_allclose(model.effect_interval(rows[:1]), bounds[:, :1], atol=1e-5)
    assert_width(model.ate_interval(rows[:1]), EFFECT_STD)


def test_effect_interval_ignores_a_missing_covariate_that_is_irrelevant():
    width, expected = (
        np.ptp(fit_trial(0).effect_interval(rows), axis=0).mean()
        for rows in (X.assign(e=np.nan), X)
    )
    assert width == pytest.approx(expected, rel=0.2)


def test_effect_interval_conditions_on_a_correlated_covariate():
    table = X.assign(d=X.c + 0.3 * X.d)
    bounds = CMDE().fit(Y, T, X=table).effect_interval(table.assign(c=np.nan))
    assert_calibrated(bounds, EFFECT)
    assert np.ptp(bounds, axis=0).mean() < Z_95 * EFFECT_STD


def test_sin_intervals_include_the_variance_of_missing_covariates_and_of_the_rows():
    def compute_ate_variance(population):
        return (np.ptp(model.ate_interval(T0=0, T1=1, population=population)) / (2 * Z_95)) ** 2

    model = SIN().fit(X.e * EFFECT + NOISE, X.e, X=X[list("abcd")])
    rows = X.assign(c=np.nan)
    effects = model.effects(rows, T0=0, T1=1)
    assert_calibrated([effects.lower, effects.upper], EFFECT)
    assert_allclose(effects.effect, model.effect(rows, 0, 1), atol=1e-4)
    added_variance = compute_ate_variance(True) - compute_ate_variance(False)
    assert added_variance == pytest.approx(EFFECT_STD**2 / ROW_COUNT, rel=0.25)
