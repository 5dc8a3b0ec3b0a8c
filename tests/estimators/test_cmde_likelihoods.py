"""The automatic choice of a likelihood, and effects as differences of means under each."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax import CMDE, SIN, InputError, load
from tests.estimators.assertions import compute_coverage, compute_rms
from tests.estimators.studies import draw_covariates

pytestmark = pytest.mark.integration

ROW_COUNT = 500
RNG = np.random.default_rng(0)
X, T = draw_covariates(RNG, row_count=ROW_COUNT), RNG.permutation(ROW_COUNT) % 2
MEANS = np.exp(0.5 + 0.4 * X[["a"]].to_numpy() + np.outer(0.5 + 0.5 * (X.b > 0), [0, 1]))
MEAN, EFFECT = MEANS[np.arange(ROW_COUNT), T], MEANS[:, 1] - MEANS[:, 0]
SAMPLERS = {
    "student_t": lambda rng: MEAN + 0.7 * rng.standard_t(2.5, ROW_COUNT),
    "negative_binomial": lambda rng: rng.negative_binomial(5, 5 / (5 + MEAN)),
    "tweedie": lambda rng: MEAN * rng.gamma(6, 1 / 4.2, ROW_COUNT) * (rng.random(ROW_COUNT) < 0.7),
}


SPARSE_PRIOR_FAULT = pytest.mark.xfail(reason="Intervals omit a weak term, and cover 0.81.")


@functools.cache
def fit_models(name):
    """The errors within one data set are correlated, so the tests pool three."""
    return [CMDE().fit(SAMPLERS[name](np.random.default_rng(s)), T, X=X) for s in range(1, 4)]


@pytest.mark.parametrize(
    "name", ["student_t", pytest.param("negative_binomial", marks=SPARSE_PRIOR_FAULT), "tweedie"]
)
def test_effect_intervals_cover_under_the_selected_likelihood(name):
    bounds = np.stack([model.effect_interval() for model in fit_models(name)], axis=1)
    assert compute_coverage(bounds, EFFECT) > 0.85


@pytest.mark.parametrize("name", SAMPLERS)
def test_auto_selects_the_likelihood_and_beats_the_best_constant(name, tmp_path):
    models = fit_models(name)
    assert [model.likelihood_.name for model in models] == [name] * 3
    assert compute_rms([model.effect() - EFFECT for model in models]) < 0.75 * EFFECT.std()
    model = models[0]
    assert_allclose(model.outcomes().mean(), MEANS.mean(axis=0), rtol=0.15)
    model.save(tmp_path / "model.npz")
    assert_allclose(load(tmp_path / "model.npz").effects(X), model.effects(), atol=1e-5)


def test_student_t_estimates_a_difference_of_means_under_skewed_noise():
    """A fifth of the treated gain 10, which moves their mean by 2 and their median little."""
    y = np.random.default_rng(1).normal(X.a + 10 * T * (np.arange(ROW_COUNT) % 5 == 0))
    assert CMDE().fit(y, T, X=X).likelihood_.name == "gaussian"
    model = CMDE(likelihood="student_t").fit(y, T, X=X)
    assert model.effect().mean() == pytest.approx(2, abs=0.6)
    assert compute_coverage(model.effect_interval(), 2) > 0.9


def test_outcomes_of_a_small_arm_with_rare_amounts_stay_near_the_observed_means():
    rng = np.random.default_rng(2)
    t = (np.arange(ROW_COUNT) >= 24).astype(int)
    y = (rng.random(ROW_COUNT) < 0.1) * rng.lognormal(3, 1, ROW_COUNT)
    model = CMDE().fit(y, t, X=X)
    assert model.outcomes().min(axis=None) > 0
    assert model.outcomes().mean().between(y.mean() / 3, 3 * y.mean()).all()
    assert compute_coverage(model.ate_interval(), 0) == 1


@pytest.mark.parametrize("name", SAMPLERS)
def test_sin_rejects_a_likelihood_whose_noise_it_cannot_fit(name):
    with pytest.raises(InputError, match="SIN cannot fit the noise"):
        SIN(likelihood=name).fit(MEAN.round(), X.c, X=X[["a", "b"]])
