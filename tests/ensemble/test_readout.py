"""The closed-form read-outs against gradient descent and the exact engine."""

import jax
import jax.numpy as jnp
import optax
import pytest
from numpy.testing import assert_allclose

from cmde_jax.ensemble import anchored_readout, init_ensemble, readout_cavity, solve_readouts, train
from cmde_jax.ensemble.gram import MAX_BATCH_SIZE
from cmde_jax.gp import condition
from cmde_jax.prior import Dense, icm, three_networks
from tests.ensemble.problems import KEY, make_ensemble
from tests.problems import make_observations, make_query_rows

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.integration
@pytest.mark.usefixtures("lenient_ranks")
def test_solve_readouts_matches_training_on_anchored_readout():
    ensemble = make_ensemble(heads=2)
    observed = make_observations(0)
    trained, _ = train(
        KEY, ensemble, observed, objective=anchored_readout, optimiser=optax.lbfgs(), epochs=150
    )
    solved, _ = solve_readouts(ensemble, observed)
    jax.tree.map(lambda *pair: assert_allclose(*pair, atol=1e-5), trained.weights, solved.weights)


@pytest.mark.integration
def test_solve_readouts_with_linear_prior_matches_exact_posterior():
    prior = icm(Dense(depth=0), three_networks(0.5, 0.7, 1.0))
    x = make_query_rows()
    observed = make_observations(0, row_count=MAX_BATCH_SIZE + 1)  # The second batch is padded.
    untrained = init_ensemble(KEY, prior, x, members=1, heads=4000)
    ensemble, readouts = solve_readouts(untrained, observed)
    exact = condition(prior, observed)
    assert_allclose(ensemble.moments(x).mean, exact.moments(x).mean, atol=1e-8)

    cavity = readout_cavity(ensemble, readouts, observed)
    expected_cavity = exact.cavity()
    assert_allclose(cavity.mean, expected_cavity.mean, atol=1e-8)
    assert_allclose(cavity.variance, expected_cavity.variance, atol=1e-8)

    mean_effect = x[None], jnp.tile(jnp.array([-0.2, 0.2]), (1, 5, 1))
    actual, expected = ensemble.totals(*mean_effect), exact.totals(*mean_effect)
    assert_allclose(actual.covariance, expected.covariance, rtol=0.07)


@pytest.mark.integration
def test_solve_readouts_gradient_matches_finite_difference():
    observed = make_observations(0)
    x = make_query_rows()

    def compute_effect(shared):
        prior = icm(Dense("erf", width=16), three_networks(0.5, 0.5, shared))
        ensemble, _ = solve_readouts(init_ensemble(KEY, prior, x, members=2), observed)
        return ensemble.moments(x).contrast(jnp.array([-1.0, 1.0])).mean.sum()

    evaluate = jax.jit(jax.vmap(jax.value_and_grad(compute_effect)))
    values, gradients = evaluate(jnp.array([1 - 1e-5, 1, 1 + 1e-5]))
    assert_allclose(gradients[1], (values[2] - values[0]) / 2e-5, rtol=1e-5)
