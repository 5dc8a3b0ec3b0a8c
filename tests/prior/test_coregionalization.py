"""Priors over several arms against neural-tangents and the equations of the CMDE paper."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from cmde_jax.prior import Component, Dense, Prior, lmc, many_arms, three_networks, two_networks
from tests.problems import make_dataset, make_prior, make_query_rows, seeds

pytestmark = pytest.mark.usefixtures("float64", "lenient_ranks")
coefficients = st.floats(-3, 3, allow_subnormal=False)
compute_covariance = jax.jit(Prior.covariance)


def assert_coregionalization_equals(mixing, expected):
    assert_allclose(Component(Dense(), mixing).coregionalization, expected, atol=1e-12)


@pytest.mark.usefixtures("stax")
def test_lmc_covariance_matches_neural_tangents_for_all_arm_pairs():
    prior = make_prior(0, arm_count=3)
    x = make_query_rows()
    rows = np.repeat(np.asarray(x), 3, axis=0)
    arms = np.tile(np.eye(3), (len(x), 1))
    expected = np.asarray(prior.tangents_kernel(x, x, "nngp"))
    actual = compute_covariance(prior, rows, arms, rows, arms)
    assert_allclose(actual, expected.reshape(len(rows), len(rows)), atol=1e-6)


@pytest.mark.usefixtures("stax")
def test_lmc_variance_matches_neural_tangents():
    prior = make_prior(0, arm_count=3)
    x = make_query_rows()
    expected = np.asarray(prior.tangents_kernel(x, x, "nngp"))
    assert_allclose(jax.jit(Prior.variance)(prior, x), np.einsum("nanb->nab", expected), atol=1e-6)


@pytest.mark.usefixtures("stax")
@given(seeds)
def test_prior_kernels_are_symmetric_and_positive_semidefinite(seed):
    prior = make_prior(seed, arm_count=3)
    data = make_dataset(seed, arm_count=3)
    arms = jax.nn.one_hot(data.t, 3)
    nngp = compute_covariance(prior, data.x, arms, data.x, arms)
    ntk = prior.tangents_kernel(data.x, data.x, "ntk").reshape(prior.arms * len(data.x), -1)
    for kernel in map(np.asarray, (nngp, ntk)):
        assert_allclose(kernel, kernel.T, atol=1e-6)
        assert np.linalg.eigvalsh(kernel).min() > -1e-6


@given(coefficients, coefficients, coefficients)
def test_three_networks_matches_equation_11(control, treated, shared):
    expected = [[control**2 + shared**2, shared**2], [shared**2, treated**2 + shared**2]]
    assert_coregionalization_equals(three_networks(control, treated, shared), expected)


@given(coefficients, coefficients, coefficients, coefficients)
def test_two_networks_matches_equation_50(a0, a1, b0, b1):
    cross = a0 * a1 + b0 * b1
    mixing = two_networks(jnp.array([a0, a1]), jnp.array([b0, b1]))
    assert_coregionalization_equals(mixing, [[a0**2 + b0**2, cross], [cross, a1**2 + b1**2]])


@given(st.lists(coefficients, min_size=6, max_size=6))
def test_many_arms_matches_equation_24(values):
    a0, a1, a2, s01, s02, s12 = np.square(values)
    expected = [[a0 + s01 + s02, s01, s02], [s01, a1 + s01 + s12, s12], [s02, s12, a2 + s02 + s12]]
    mixing = many_arms(jnp.array(values[:3]), jnp.array(values[3:]))
    assert_coregionalization_equals(mixing, expected)


def test_many_arms_rejects_wrong_pair_count():
    with pytest.raises(ValueError, match="3 shared coefficients"):
        many_arms(jnp.ones(3), jnp.ones(2))


def test_lmc_rejects_unequal_arm_counts():
    with pytest.raises(ValueError, match=r"equal arm counts, got \[2, 3\]"):
        lmc(make_prior(0, arm_count=2), make_prior(0, arm_count=3))
