"""Mean-field inference on a model whose posterior is known."""

import jax
import jax.numpy as jnp
import optax
from numpy.testing import assert_allclose

from cmde_jax.inference import variational


def test_steps_converge_to_the_conjugate_posterior():
    """Each parameter has a standard normal prior, and one observation of precision 3."""
    observed = {"a": jnp.array([2.0, -1.0]), "b": jnp.array(0.5)}
    optimiser = optax.scale_by_adam()

    def compute_nll(sample, point):
        error = optax.tree.norm(optax.tree.sub(sample, observed), squared=True)
        return 1.5 * error + (point - 4) ** 2, None

    def take_step(state, step):
        normal, rate = step
        gradient = variational.compute_gradient(state.posterior, normal, compute_nll).gradient
        return variational.apply_gradient(state, gradient, optimiser, rate), None

    zeros = optax.tree.zeros_like(observed)
    state = variational.init(variational.MeanField(zeros, zeros, jnp.zeros(())), optimiser)
    steps = jax.random.normal(jax.random.key(0), (20_000, 3)), jnp.geomspace(0.05, 1e-4, 20_000)
    posterior = jax.lax.scan(take_step, state, steps)[0].posterior
    assert_allclose(posterior.mean["a"], [1.5, -0.75], atol=0.03)
    assert_allclose(jnp.exp(posterior.log_sd["a"]), 0.5, atol=0.03)
    assert_allclose([posterior.mean["b"], posterior.point], [0.375, 4], atol=0.03)
