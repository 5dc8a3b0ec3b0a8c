"""Student's t likelihood, against known noise distributions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from cmde_jax.likelihood import StudentT
from tests.likelihood.fitting import ROW_COUNT, fit_sites, make_design, make_rows, run_sweeps

pytestmark = pytest.mark.usefixtures("float64")
STUDENT_T = StudentT(np.zeros(2))


def test_fit_noise_matches_maximum_likelihood():
    rng, x, t = make_design(0)
    y = 0.5 * rng.standard_t(3, ROW_COUNT)
    fitted, _ = fit_sites(STUDENT_T, *make_rows(x, t, y))
    dof, _, scale = stats.t.fit(y)
    actual = fitted.degrees_of_freedom, np.exp(fitted.log_sd.mean())
    assert_allclose(actual, [dof, scale], rtol=0.02)


def test_sites_have_the_score_and_the_fisher_information():
    _, x, t = make_design(1)
    y = stats.t.ppf((np.arange(ROW_COUNT) + 0.5) / ROW_COUNT, 4)
    data, cavity, _ = make_rows(x, t, y)
    sites = STUDENT_T.compute_sites(data, cavity)
    scores = jax.grad(lambda latent: STUDENT_T.log_prob(latent, data).sum())(cavity.mean)
    assert_allclose(sites.y / sites.noise, scores)
    assert_allclose(1 / sites.noise, np.mean(scores**2), rtol=1e-3)


def test_sweeps_estimate_the_mean_of_skewed_noise():
    rng, x, t = make_design(2)
    y = 0.3 * rng.normal(size=ROW_COUNT) + 5 * t * (rng.random(ROW_COUNT) < 0.1)
    fitted, mean, variance = run_sweeps(STUDENT_T, x, t, y, t)
    assert_allclose(mean, [y[t == 0].mean(), y[t == 1].mean()], atol=0.015)
    total = variance + fitted.get_shift_variance()
    assert_allclose(total[1], y[t == 1].var() / t.sum(), rtol=0.2)


def test_sweeps_are_more_efficient_than_the_mean_for_symmetric_noise():
    robust_errors, mean_errors = [], []
    for seed in range(60):
        rng, x, t = make_design(seed, 500)
        y = rng.standard_t(2.5, len(t))
        robust_errors.append(run_sweeps(STUDENT_T, x, t, y, t, sweep_count=3)[1])
        mean_errors.append(np.bincount(t, y) / np.bincount(t))
    assert np.mean(np.square(robust_errors)) < 0.7 * np.mean(np.square(mean_errors))


def test_sites_are_valid_without_noise_with_padding_and_an_arm_of_one_row():
    _, x, _ = make_design(3)
    rows = np.arange(ROW_COUNT)
    _, sites = fit_sites(STUDENT_T, *make_rows(x, 1 * (rows == 0), 0.0, weights=rows < 1500))
    assert_allclose(sites.y, 0)
    assert jnp.all((sites.noise > 0) & (sites.noise < 1e-5))
