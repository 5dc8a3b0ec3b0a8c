"""The negative binomial and Tweedie likelihoods, against known distributions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from cmde_jax import InputError
from cmde_jax.likelihood import Likelihood, NegativeBinomial, Tweedie
from tests.likelihood.fitting import ROW_COUNT, fit_sites, make_design, make_rows, run_sweeps

each_likelihood = pytest.mark.parametrize(
    "likelihood", [NegativeBinomial(0.5, 0.1), Tweedie(3.0)], ids=lambda value: value.name
)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("overdispersion", [0.0, 0.5])
def test_negative_binomial_recovers_the_variance_of_large_counts(overdispersion):
    rng, x, t = make_design(0)
    means = 200 * np.exp(x[:, 0], dtype=float)
    size = 1 / max(overdispersion, 1e-9)
    y = rng.negative_binomial(size, size / (size + means)).astype(float)
    likelihood = NegativeBinomial().initialize_parameters(y)
    fitted, _ = fit_sites(likelihood, *make_rows(x, t, y / y.mean(), np.log(means / y.mean())))
    actual = fitted.compute_relative_variance(means / y.mean())
    assert_allclose(actual, 1 / means + overdispersion, rtol=0.1)


@pytest.mark.usefixtures("float64")
def test_negative_binomial_log_prob_matches_scipy():
    data, _, _ = make_rows(np.zeros((1, 1)), [0], 0.7)
    latent = np.linspace(-2, 2, 5)[:, None]
    actual = NegativeBinomial(0.5, 0.1).log_prob(jnp.asarray(latent), data)
    expected = stats.nbinom.logpmf(7, 2, 2 / (2 + 10 * np.exp(latent)))
    assert_allclose(actual - actual[:1], expected - expected[:1])


@pytest.mark.usefixtures("float64")
def test_tweedie_recovers_the_dispersion_of_a_compound_poisson():
    rng, x, t = make_design(1)
    means = np.exp(x[:, 0] / 2)
    y = rng.gamma(rng.poisson(2 * means**0.5 / 3), 3 * means**0.5 / 2)
    fitted, _ = fit_sites(Tweedie(), *make_rows(x, t, y, np.log(means)))
    assert_allclose(fitted.dispersion, 3, rtol=0.1)


@pytest.mark.usefixtures("float64")
@each_likelihood
def test_sites_have_the_score_of_log_prob(likelihood):
    data, cavity, _ = make_rows(np.zeros((3, 1)), [0, 0, 0], [0, 1, 40], [0.5, -1, 2])
    sites = likelihood.compute_sites(data, cavity)
    expected = jax.grad(lambda latent: likelihood.log_prob(latent, data).sum())(cavity.mean)
    assert_allclose((sites.y - cavity.mean) / sites.noise, expected)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    ("event_rate", "group_means", "tolerance"), [(0.01, [1, 2], 0.05), (0.7, [1, 300], 0.02)]
)
@each_likelihood
def test_sweeps_converge_to_the_sample_means(likelihood, event_rate, group_means, tolerance):
    rng, x, t = make_design(2)
    groups = 1 * (np.arange(ROW_COUNT) < (1000 if event_rate < 0.1 else 60))
    amounts = np.ceil(10 * rng.lognormal(0, 0.7, ROW_COUNT) * np.take(group_means, groups))
    y = amounts * (rng.random(ROW_COUNT) < event_rate)
    likelihood, y = likelihood.initialize_parameters(y), y / y.mean()
    _, mean, variance = run_sweeps(likelihood, x, t, y, groups)
    expected = np.bincount(groups, y) / np.bincount(groups)
    assert_allclose(likelihood.compute_expectation(mean, variance), expected, rtol=tolerance)


@each_likelihood
def test_sites_and_gradients_are_finite_in_float32(likelihood):
    y, mean, variance = (a.ravel() for a in np.meshgrid([0, 1, 1e5], [-90, 0, 90], [0, 1, 100]))
    data, cavity, _ = make_rows(np.zeros((27, 1)), np.zeros(27, int), y, mean, variance)
    sites = likelihood.compute_sites(data, cavity)
    gradient = jax.grad(lambda value: likelihood.compute_sites(data, value).y.sum())(cavity)
    assert sites.noise.dtype == np.float32
    assert sites.noise.min() > 0
    assert np.isfinite([sites.y, sites.noise, gradient.mean]).all()


def test_closed_forms_match_quadrature_for_a_small_variance():
    mean, covariance = np.array([[0.0, 0.5]]), 1e-5 * np.array([[[2, 1], [1, 3]]])
    for name, argument in [
        ("compute_expectation", 1e-5),
        ("compute_slope", 1e-5),
        ("compute_difference_variance", covariance),
    ]:
        expected = getattr(Likelihood, name)(Tweedie(), mean, argument)
        assert_allclose(getattr(Tweedie(), name)(mean, argument), expected, rtol=1e-4)


def test_mean_bounds_are_non_negative_and_finite():
    lower, upper = Tweedie().compute_mean_bounds(np.array([2.0, 0.0]), np.array([4.0, 1.0]))
    assert_allclose([lower, upper], [[2 / np.e**2, 0], [2 * np.e**2, 1]])


@pytest.mark.parametrize("sigma", [1.0, 1.5])
@pytest.mark.parametrize(
    ("control_count", "factor", "min_coverage", "max_width_ratio"),
    [(24, 1, 0.95, 1.6), (200, 2, 0.86, 1.05), (100, 2, 0.93, 1.12)],
)
def test_estimate_noise_calibrates_a_difference_of_sparse_revenues(
    sigma, control_count, factor, min_coverage, max_width_ratio
):
    rng = np.random.default_rng(0)
    t = 1 * (np.arange(400) >= control_count)
    weights, results = (2 * t - 1) / np.bincount(t)[t], []
    for _ in range(500):
        y = (rng.random(400) < 0.1) * rng.lognormal(-(sigma**2) / 2, sigma, 400) * factor**t
        means = (np.bincount(t, y) / np.bincount(t))[t]
        noises = Tweedie().estimate_noise(y - means, means, t), (y - means) ** 2
        results.append([abs(weights @ y - 0.1 * (factor - 1)), *np.sqrt(noises @ weights**2)])
    errors, sds, plain_sds = np.transpose(results)
    assert np.mean(errors < 1.96 * sds) >= min_coverage
    assert sds.mean() < max_width_ratio * plain_sds.mean()


@each_likelihood
def test_log_link_rejects_negative_outcomes(likelihood):
    with pytest.raises(InputError, match=r"negative in 1 of 3 rows.*likelihood='auto'"):
        likelihood.initialize_parameters(np.array([0.0, -2.0, 5.0]))
