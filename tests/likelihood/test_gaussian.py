"""The noise regression of the Gaussian likelihood, against known noise scales."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.likelihood import Gaussian
from tests.likelihood.fitting import ROW_COUNT, fit_sites, make_design, make_rows

pytestmark = pytest.mark.usefixtures("float64")
GAUSSIAN = Gaussian(np.zeros(2))


def test_fit_noise_recovers_slopes_and_calibrates_each_arm():
    rng, x, t = make_design(0)
    sd = np.exp(0.7 * t + np.arcsinh(x[:, :2]) @ [0.4, -0.25])
    y = sd * rng.normal(size=ROW_COUNT)
    fitted, sites = fit_sites(GAUSSIAN, *make_rows(x, t, y))
    assert np.flatnonzero(fitted.slopes).tolist() == [0, 1]
    assert_allclose(fitted.slopes[:2], [0.4, -0.25], atol=0.05)
    assert_allclose(np.bincount(t, y**2 / sites.noise) / np.bincount(t), 1, atol=0.02)


def test_fit_noise_recovers_dependence_on_the_prediction():
    rng, x, t = make_design(1)
    mean = rng.normal(size=ROW_COUNT)
    log_sd = 0.5 * np.arcsinh(mean)
    y = mean + np.exp(log_sd) * rng.normal(size=ROW_COUNT)
    _, sites = fit_sites(GAUSSIAN, *make_rows(x, t, y, mean))
    assert_allclose(np.log(sites.noise) / 2, log_sd, atol=0.15)


def test_fit_noise_recovers_a_symmetric_dependence_from_a_subsample():
    rng, x, t = make_design(5, 40_000)
    log_sd = 0.3 * np.arcsinh(x[:, 0]) ** 2
    y = np.exp(log_sd) * rng.normal(size=len(t))
    _, sites = fit_sites(GAUSSIAN, *make_rows(x, t, y))
    assert_allclose(np.log(sites.noise) / 2, log_sd, atol=0.1)


def test_fit_noise_rarely_selects_terms_for_homoscedastic_noise():
    selection_count = 0
    for seed in range(30):
        rng, x, t = make_design(seed)
        for y in rng.normal(size=len(t)), rng.standard_t(2, len(t)), rng.lognormal(size=len(t)):
            fitted, _ = fit_sites(GAUSSIAN, *make_rows(x, t, y))
            selection_count += bool(fitted.slopes.any() | fitted.trend.curvatures.any())
    assert selection_count <= 3


def test_fit_noise_bounds_the_precision_of_an_extreme_row():
    rng, x, t = make_design(2)
    x[0, 0] = -30
    y = np.exp(np.arcsinh(x[:, 0])) * rng.normal(size=ROW_COUNT)
    _, sites = fit_sites(GAUSSIAN, *make_rows(x, t, y))
    assert 0.03 < sites.noise[0] / np.median(sites.noise) < 0.2


def test_fit_noise_ignores_padding_and_pools_an_arm_of_one_row():
    rng, x, _ = make_design(3)
    rows = np.arange(ROW_COUNT)
    y = np.where(rows < 1500, 2 * rng.normal(size=ROW_COUNT), 1e6) * (rows > 0)
    _, sites = fit_sites(GAUSSIAN, *make_rows(x, 1 * (rows == 0), y, weights=rows < 1500))
    assert_allclose(np.sqrt(sites.noise), 2, rtol=0.15)


def test_fit_noise_is_idempotent_and_positive_without_noise():
    _, x, t = make_design(4)
    rows = make_rows(x, t, x[:, 0], x[:, 0])
    first, sites = fit_sites(GAUSSIAN, *rows)
    second, _ = fit_sites(first, *rows)
    jax.tree.map(lambda a, b: assert_allclose(a, b, strict=True), first, second)
    assert_allclose(sites.noise, 1e-6 + (4 / len(t)) ** 2)
