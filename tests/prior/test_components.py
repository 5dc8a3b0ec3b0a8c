"""`UnitComponent` against a dense NumPy kernel, in both engines and in neural-tangents."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.convergence import prior_convergence
from cmde_jax.ensemble import init_ensemble, solve_readouts
from cmde_jax.gp import condition
from cmde_jax.io.serialization import read_model, write_model
from cmde_jax.prior import Columns, Dense, Prior, Projection, UnitComponent, icm, lmc
from tests.problems import make_observations, make_query_rows

pytestmark = pytest.mark.usefixtures("float64")
DIRECTIONS = np.random.default_rng(0).normal(size=(2, 4))
MIXING = np.random.default_rng(1).normal(size=(3, 4))


def make_unit_prior():
    return Prior((UnitComponent(Projection(jnp.asarray(DIRECTIONS)), jnp.asarray(MIXING)),))


def compute_dense_kernel(x1, x2):
    u, v = np.asarray(x1) @ DIRECTIONS, np.asarray(x2) @ DIRECTIONS
    return np.einsum("nu,mu,au,bu->namb", u, v, MIXING, MIXING)


def test_unit_component_adds_its_kernel_to_a_nonlinear_component():
    other = icm(Dense("erf"), jnp.eye(3))
    x, weights = make_query_rows(), np.random.default_rng(2).normal(size=(5, 3))
    arguments = (x, jnp.asarray(weights)) * 2
    expected = np.einsum("na,namb,mb->nm", weights, compute_dense_kernel(x, x), weights)
    actual = lmc(make_unit_prior(), other).covariance(*arguments) - other.covariance(*arguments)
    assert_allclose(actual, expected, atol=1e-10)


@pytest.mark.usefixtures("lenient_ranks", "stax")
@pytest.mark.parametrize("limit", ["nngp", "ntk"])
def test_unit_component_tangents_kernel_matches_dense_kernel(limit):
    x = make_query_rows()
    actual = make_unit_prior().tangents_kernel(x, x[:2], limit)
    assert_allclose(actual, compute_dense_kernel(x, x[:2]), atol=1e-10)


@pytest.mark.integration
@pytest.mark.usefixtures("lenient_ranks", "stax")
def test_unit_component_passes_prior_convergence():
    arguments = jax.random.key(0), make_unit_prior(), make_query_rows()
    table = prior_convergence(*arguments, widths=[8], members=[2048])
    assert table.passed.item()
    assert table.bias.item() < 1e-8


@pytest.mark.integration
def test_unit_component_posterior_matches_dense_algebra_in_both_engines(tmp_path):
    prior, observed, x = make_unit_prior(), make_observations(0, arm_count=3), make_query_rows()
    factual = np.eye(3)[np.asarray(observed.t)]
    kernel = compute_dense_kernel(observed.x, observed.x)
    precision = np.linalg.inv(
        np.einsum("na,namb,mb->nm", factual, kernel, factual) + np.diag(observed.noise)
    )
    cross = np.einsum("namb,mb->nam", compute_dense_kernel(x, observed.x), factual)
    mean = cross @ precision @ np.asarray(observed.y)
    covariance = np.einsum("nanb->nab", compute_dense_kernel(x, x))
    covariance = covariance - cross @ precision @ cross.transpose(0, 2, 1)

    untrained = init_ensemble(jax.random.key(0), prior, x, members=1, heads=4000)
    ensemble, readouts = solve_readouts(untrained, observed)
    assert readouts.mean.shape == (1, 4)
    write_model(tmp_path / "model.npz", {}, (condition(prior, observed), ensemble))
    posteriors = read_model(tmp_path / "model.npz")[1]
    for posterior, tolerance in zip(posteriors, (1e-8, 0.07), strict=True):
        assert_allclose(posterior.moments(x).mean, mean, atol=1e-8)
        assert_allclose(
            posterior.moments(x).covariance, covariance, atol=tolerance * covariance.max()
        )


def test_unit_component_rejects_mixing_that_would_broadcast():
    with pytest.raises(ValueError, match="one column for each of the 2 outputs"):
        UnitComponent(Columns(), jnp.ones((2, 1))).variance(make_query_rows())
