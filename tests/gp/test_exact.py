"""The exact posterior against brute force, and its invariances."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from cmde_jax.data import take
from cmde_jax.gp import cmgp_risk, condition
from cmde_jax.gp.exact import invert_from_cholesky
from cmde_jax.prior import Prior
from cmde_jax.prior.tiling import MAX_TILE_SIZE
from tests.problems import make_dataset, make_observations, make_prior, make_query_rows, seeds

pytestmark = pytest.mark.usefixtures("float64")


@jax.jit
def compute_dense_covariance(prior, observed):
    """Return the covariance of the observations, without tiling or jitter."""
    arms = jax.nn.one_hot(observed.t, prior.arms)
    return prior.covariance(observed.x, arms, observed.x, arms) + jnp.diag(observed.noise)


@pytest.mark.integration
def test_cavity_and_cmgp_risk_match_leave_one_out_refits():
    prior = make_prior(2)
    observed = make_dataset(2).with_noise(0.1)
    posterior = condition(prior, observed)
    cavity = posterior.cavity()
    errors = []
    for row, arm in enumerate(observed.t):
        refitted = condition(prior, take(observed, np.delete(np.arange(20), row)))
        moments = refitted.moments(observed.x[row : row + 1])
        assert_allclose(cavity.mean[row], moments.mean[0, arm], atol=1e-8)
        assert_allclose(cavity.variance[row], moments.covariance[0, arm, arm], atol=1e-8)
        errors.append(observed.y[row] - moments.mean[0, arm])
    covariance = posterior.moments(observed.x).covariance
    other_arms = 1 - observed.t
    expected = np.mean(np.square(errors) + covariance[np.arange(20), other_arms, other_arms] + 0.1)
    assert_allclose(jax.jit(cmgp_risk)(prior, observed), expected)


@given(seeds)
def test_condition_is_equivariant_to_arm_permutation(seed):
    prior = make_prior(seed, arm_count=3)
    observed = make_observations(seed, arm_count=3)
    order = np.random.default_rng(seed).permutation(3)
    permuted = Prior(tuple(c.replace(mixing=c.mixing[order]) for c in prior.components))
    relabelled = observed.replace(t=jnp.asarray(np.argsort(order)[observed.t]))
    original = jax.device_get(condition(prior, observed).moments(make_query_rows()))
    actual = condition(permuted, relabelled).moments(make_query_rows())
    assert_allclose(actual.mean, original.mean[:, order], atol=1e-8)
    assert_allclose(actual.covariance, original.covariance[:, order][:, :, order], atol=1e-8)


@given(seeds)
def test_condition_on_extra_row_never_increases_covariance(seed):
    prior = make_prior(seed)
    observed = make_observations(seed)
    without_row = condition(prior, take(observed, slice(19))).moments(make_query_rows())
    with_row = condition(prior, observed).moments(make_query_rows())
    assert np.linalg.eigvalsh(without_row.covariance - with_row.covariance).min() > -1e-10


def test_condition_with_several_tiles_factorises_dense_covariance():
    prior = make_prior(3)
    observed = make_observations(3, row_count=MAX_TILE_SIZE + 45)
    upper = np.asarray(condition(prior, observed).upper)
    assert_allclose(upper.T @ upper, compute_dense_covariance(prior, observed), atol=1e-9)


@pytest.mark.integration
def test_condition_under_jit_and_vmap_matches_eager_loop():
    observed = make_observations(0)
    x = make_query_rows()

    def compute_effect(prior):
        return condition(prior, observed).moments(x).contrast(jnp.array([-1.0, 1.0])).mean

    priors = [make_prior(seed) for seed in range(2)]
    stacked = jax.tree.map(lambda *leaves: jnp.array(leaves), *priors)
    with jax.disable_jit():
        expected = [compute_effect(prior) for prior in priors]
    assert_allclose(jax.jit(jax.vmap(compute_effect))(stacked), expected, atol=1e-7)


def test_condition_rejects_column_vector_of_outcomes():
    observed = make_observations(0)
    with pytest.raises(ValueError, match="ravel"):
        condition(make_prior(0), observed.replace(y=observed.y[:, None]))


def test_invert_from_cholesky_matches_numpy():
    factor = np.random.default_rng(0).normal(size=(61, 61))
    matrix = factor @ factor.T + np.eye(61)
    actual = jax.jit(invert_from_cholesky)(np.linalg.cholesky(matrix))
    assert_allclose(actual, np.linalg.inv(matrix), atol=1e-10)
