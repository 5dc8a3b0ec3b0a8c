"""The probit likelihood against numerical integration."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.stats import norm

from cmde_jax.data import Dataset
from cmde_jax.likelihood import Probit
from cmde_jax.posterior import Normal
from tests.problems import seeds

pytestmark = pytest.mark.usefixtures("float64")


@given(seeds)
def test_probit_site_matches_moments_of_tilted_distribution(seed):
    rng = np.random.default_rng(seed)
    mean = rng.uniform(-2.5, 2.5)
    variance = rng.uniform(0.05, 2)
    y = float(rng.integers(2))
    f = mean + np.sqrt(variance) * np.linspace(-9, 9, 2001)
    density = norm.pdf(f, mean, np.sqrt(variance)) * norm.cdf((2 * y - 1) * f)
    data = Dataset(jnp.zeros((1, 1)), jnp.zeros(1, int), jnp.array([y]))
    site = Probit().compute_sites(data, Normal(jnp.array([mean]), jnp.array([variance])))
    precision = 1 / variance + 1 / site.noise[0]
    assert_allclose(
        (mean / variance + site.y[0] / site.noise[0]) / precision, np.average(f, weights=density)
    )
    assert_allclose(1 / precision, np.cov(f, aweights=density, ddof=0))
