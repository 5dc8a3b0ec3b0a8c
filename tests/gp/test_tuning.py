"""Empirical Bayes on a problem with known hyperparameters."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.data import Dataset
from cmde_jax.gp import cmgp_risk, tune
from cmde_jax.likelihood import Gaussian
from cmde_jax.prior import Dense, Scaled, icm, three_networks


@pytest.mark.integration
@pytest.mark.usefixtures("float64", "lenient_ranks")
def test_tune_recovers_noise_and_irrelevant_column():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 2))
    t = np.arange(150) % 2
    y = np.sin(2 * x[:, 0]) + t * x[:, 0] + np.where(t, 0.3, 0.1) * rng.normal(size=150)
    data = Dataset(*map(jnp.asarray, (x, t, y)))
    initial_prior = icm(Dense("cosine", view=Scaled(jnp.ones(2))), three_networks(1.0, 1.0, 1.0))
    prior, likelihood = tune(initial_prior, Gaussian(jnp.zeros(2)), data)
    relevant, irrelevant = np.abs(prior.components[0].architecture.view.scales)
    assert irrelevant < relevant / 10
    assert_allclose(np.exp(likelihood.log_sd), [0.1, 0.3], rtol=0.25)

    risk_prior, risk_likelihood = tune(prior, likelihood, data, objective=cmgp_risk, steps=5)
    compute_risk = jax.jit(cmgp_risk)
    initial_risk = compute_risk(prior, likelihood.noisy(data))
    assert compute_risk(risk_prior, risk_likelihood.noisy(data)) < initial_risk
