"""The GPJax adapter, which also checks the exact engine against independent code."""

import importlib
import sys

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from cmde_jax.gp import condition, negative_log_evidence
from cmde_jax.prior import Dense, icm
from tests.problems import make_dataset, make_prior, make_query_rows

pytestmark = pytest.mark.usefixtures("float64", "lenient_ranks")


@pytest.mark.integration
def test_posterior_and_evidence_match_gpjax():
    gpjax = pytest.importorskip("gpjax")
    from cmde_jax.gp.interop import PriorKernel, with_arms

    prior = make_prior(0, arm_count=3)
    data = make_dataset(0, arm_count=3)
    x = make_query_rows()
    zero = gpjax.mean_functions.Zero()
    gpjax_prior = gpjax.gps.Prior(kernel=PriorKernel(prior), mean_function=zero, jitter=0.0)
    gpjax_model = gpjax_prior * gpjax.likelihoods.Gaussian(obs_stddev=0.3)
    gpjax_data = gpjax.Dataset(with_arms(data.x, data.t), data.y[:, None])
    all_arms = with_arms(jnp.repeat(x, 3, axis=0), jnp.tile(jnp.arange(3), len(x)))
    expected = gpjax_model.predict(all_arms, gpjax_data)
    covariance = expected.covariance().reshape(5, 3, 5, 3)

    posterior = condition(prior, data.with_noise(0.09))
    moments = posterior.moments(x)
    assert_allclose(moments.mean.ravel(), expected.mean, rtol=0, atol=1e-6)
    assert_allclose(moments.covariance, np.einsum("nanb->nab", covariance), rtol=0, atol=1e-6)

    weights = jnp.asarray(np.random.default_rng(0).normal(size=(2, 5, 3)))
    totals = posterior.totals(jnp.stack([x, x]), weights)
    joint = np.einsum("ina,namb,jmb->ij", weights, covariance, weights)
    assert_allclose(totals.covariance, joint, rtol=0, atol=1e-6)

    evidence = gpjax.objectives.conjugate_mll(gpjax_model, gpjax_data)
    assert_allclose(-negative_log_evidence(prior, data.with_noise(0.09)), evidence, 0, 1e-6)


@pytest.mark.integration
def test_gpjax_fit_trains_mixing_coefficients():
    gpjax = pytest.importorskip("gpjax")
    from cmde_jax.gp.interop import PriorKernel, with_arms

    data = make_dataset(0)
    kernel = PriorKernel(icm(Dense(depth=0), 5 * jnp.eye(2)))
    model = gpjax.gps.Prior(kernel=kernel, mean_function=gpjax.mean_functions.Zero())
    trained, losses = gpjax.fit(
        model=model * gpjax.likelihoods.Gaussian(),
        objective=lambda model, data: -gpjax.objectives.conjugate_mll(model, data),
        train_data=gpjax.Dataset(with_arms(data.x, data.t), data.y[:, None]),
        optim=optax.adam(0.05),
        num_iters=10,
        verbose=False,
    )
    assert losses[-1] < losses[0]
    assert trained.prior.kernel.prior.components[0].mixing[0, 0] < 4.8


def test_import_without_gpjax_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gpjax.kernels", None)
    monkeypatch.delitem(sys.modules, "cmde_jax.gp.interop", raising=False)
    with pytest.raises(ModuleNotFoundError, match="pip install gpjax"):
        importlib.import_module("cmde_jax.gp.interop")
