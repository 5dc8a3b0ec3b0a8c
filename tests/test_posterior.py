"""Combinations of posteriors."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.gp import condition
from cmde_jax.posterior import Mixture, Moments, Reindexed, Sum
from tests.problems import make_observations, make_prior, make_query_rows

pytestmark = pytest.mark.usefixtures("float64")


def test_mixture_moments_match_pooled_samples():
    parts = [condition(make_prior(seed), make_observations(0)) for seed in range(2)]
    rng = np.random.default_rng(0)
    x = make_query_rows()
    moments = [part.moments(x) for part in parts]
    samples = [rng.multivariate_normal(m.mean[0], m.covariance[0], 200_000) for m in moments]
    expected = Moments.from_samples(jnp.asarray(np.vstack(samples)))
    actual = Mixture(tuple(parts)).moments(x)
    assert_allclose(actual.mean[0], expected.mean, atol=0.01)
    assert_allclose(actual.covariance[0], expected.covariance, rtol=0.02, atol=0.003)


def test_sum_scales_means_and_covariances_separately():
    posterior = condition(make_prior(0), make_observations(0))
    x = make_query_rows()
    single = posterior.moments(x)
    total = Sum((posterior,) * 2, (1.0, 2.0), (1.0, 8.0)).moments(x)
    assert_allclose(total.mean, 3 * single.mean)
    assert_allclose(total.covariance, 9 * single.covariance)


def test_reindexed_permutes_columns_and_arms():
    posterior = condition(make_prior(0), make_observations(0))
    x = make_query_rows()
    actual = Reindexed(posterior, (1, 0), jnp.array([1, 0])).moments(x[:, ::-1])
    assert_allclose(actual.mean, posterior.moments(x).mean[:, ::-1])
    assert_allclose(actual.covariance, posterior.moments(x).covariance[:, ::-1, ::-1])
