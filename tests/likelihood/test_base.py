"""The quadrature defaults of `Likelihood`, against closed forms and numerical integration."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm, poisson

from cmde_jax import InputError
from cmde_jax.data import Dataset
from cmde_jax.likelihood import Gaussian, Likelihood, Probit
from cmde_jax.posterior import Normal

pytestmark = pytest.mark.usefixtures("float64")
MEAN = np.array([-1.0, 0.0, 0.5, 2.0])
VARIANCE = np.array([0.5, 0.01, 1.0, 0.2])


class Poisson(Likelihood):
    def log_prob(self, latent, data):
        return data.y * latent - jnp.exp(latent)

    def mean(self, latent):
        return jnp.exp(latent)

    def link(self, mean):
        return np.log(mean)


def make_rows(y):
    data = Dataset(jnp.zeros((4, 1)), jnp.zeros(4, int), jnp.array(y, float))
    return data, Normal(jnp.asarray(MEAN), jnp.asarray(VARIANCE))


@pytest.mark.parametrize("likelihood", [Gaussian(np.array([-2.0])), Probit()], ids=type)
def test_compute_sites_by_quadrature_matches_the_closed_form(likelihood):
    rows = make_rows([1, 0, 0, 1])
    actual = Likelihood.compute_sites(likelihood, *rows)
    expected = likelihood.compute_sites(*rows)
    assert_allclose([actual.y, actual.noise], [expected.y, expected.noise], rtol=2e-3, atol=1e-4)


def test_compute_sites_matches_the_tilted_moments_of_a_sharp_likelihood():
    counts = [0, 3, 200, 9]
    f = np.linspace(-9, 9, 40_001)[:, None]
    density = norm.pdf(f, MEAN, np.sqrt(VARIANCE)) * poisson.pmf(counts, np.exp(f))
    mean = np.sum(f * density, axis=0) / density.sum(axis=0)
    variance = np.sum((f - mean) ** 2 * density, axis=0) / density.sum(axis=0)
    sites = Poisson().compute_sites(*make_rows(counts))
    precision = 1 / VARIANCE + 1 / sites.noise
    assert_allclose((MEAN / VARIANCE + sites.y / sites.noise) / precision, mean, atol=2e-3)
    assert_allclose(1 / precision, variance, rtol=0.02)


def test_expectation_and_slope_match_the_log_normal():
    expected = np.exp(MEAN + VARIANCE / 2)
    assert_allclose(Poisson().compute_expectation(MEAN, VARIANCE), expected, rtol=1e-5)
    assert_allclose(Poisson().compute_slope(MEAN, VARIANCE), expected, rtol=1e-5)


@pytest.mark.parametrize("likelihood", [Gaussian(np.zeros(1)), Probit(), Poisson()], ids=type)
def test_marginal_map_reproduces_the_expectation(likelihood):
    scale, shift = likelihood.compute_marginal_map(VARIANCE)
    expected = likelihood.compute_expectation(MEAN, VARIANCE)
    assert_allclose(likelihood.invert_link(MEAN / scale + shift), expected, rtol=1e-5)


def test_difference_variance_matches_the_log_normal():
    mean = np.array([0.0, 0.5])
    covariance = np.array([[0.2, 0.1], [0.1, 0.3]])
    means = np.exp(mean + np.diag(covariance) / 2) * [-1, 1]
    actual = Poisson().compute_difference_variance(mean[None], covariance[None])
    assert_allclose(actual, means @ np.expm1(covariance) @ means, rtol=1e-4)


def test_probit_rejects_an_outcome_with_three_values():
    with pytest.raises(InputError, match="two values, but Y has 3"):
        Probit().compute_scaling(np.arange(3.0))
