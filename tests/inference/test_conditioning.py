"""Expectation propagation, row weights and out-of-fold predictions."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from cmde_jax._utils.batching import pad_rows
from cmde_jax.data import Dataset
from cmde_jax.inference.conditioning import Conditioner, ModelDraws, WeightedDataset
from cmde_jax.inference.engines import ExactEngine
from cmde_jax.likelihood import Gaussian, Probit
from cmde_jax.models.hyperprior import Model
from cmde_jax.models.kernel_factories import build_constant
from cmde_jax.posterior import Normal
from cmde_jax.prior import icm

pytestmark = pytest.mark.usefixtures("float64")
RNG = np.random.default_rng(0)
ROW_COUNT = 30


def create_problem(y, likelihood, weights, folds=None):
    """Return a conditioner, and a model whose function is one standard normal constant."""
    data = Dataset.from_numpy(np.zeros((ROW_COUNT, 1)), np.zeros(ROW_COUNT, int), y)
    cavity = Normal(np.zeros(ROW_COUNT), np.full(ROW_COUNT, 0.2))
    training = WeightedDataset(data, weights, folds=folds)
    model = Model(icm(build_constant(), jnp.ones((1, 1))), likelihood)
    return Conditioner.from_draws(ExactEngine(), training, ModelDraws([model], cavity)), model


def test_compute_cavity_converges_to_the_probit_posterior():
    y = 1.0 * (np.arange(ROW_COUNT) < 24)
    conditioner, model = create_problem(y, Probit(), np.ones(ROW_COUNT))
    for _ in range(5):
        cavity = pad_rows(conditioner.compute_cavity(model, RNG), len(conditioner.cavity.mean))
        conditioner = replace(conditioner, cavity=cavity)
    result = conditioner.condition([model], 0, RNG)
    moments = result.posterior.moments(jnp.zeros((1, 1)))
    f = np.linspace(-4, 4, 4001)
    density = norm.pdf(f) * norm.cdf(f) ** 24 * norm.sf(f) ** 6
    assert_allclose(moments.mean.item(), np.average(f, weights=density), atol=1e-3)
    assert_allclose(moments.covariance.item(), np.cov(f, aweights=density, ddof=0), rtol=0.01)


def test_condition_weights_rows_and_omits_whole_folds():
    y = np.arange(30.0)
    weights = np.linspace(0.1, 1, ROW_COUNT)
    folds = np.arange(ROW_COUNT) % 3
    conditioner, model = create_problem(y, Gaussian(jnp.zeros(1)), weights, folds)
    result = conditioner.condition([model], 1, RNG)
    other_weights = weights * (folds != folds[:, None])
    assert_allclose(result.loo_predictions, other_weights @ y / (1 + other_weights.sum(1)), 1e-4)
