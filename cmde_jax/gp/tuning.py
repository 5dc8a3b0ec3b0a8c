"""Empirical Bayes: point estimates of the hyperparameters of any prior."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from cmde_jax.data import Dataset, Observations
from cmde_jax.gp.objectives import negative_log_evidence
from cmde_jax.likelihood import Gaussian
from cmde_jax.prior import Prior


@functools.partial(jax.jit, static_argnames=("objective", "steps"))
def tune(
    prior: Prior,
    likelihood: Gaussian,
    data: Dataset,
    *,
    objective: Callable[[Prior, Observations], Float[Array, ""]] = negative_log_evidence,
    steps: int = 60,
) -> tuple[Prior, Gaussian]:
    """Minimise an objective by L-BFGS over every floating-point hyperparameter.

    These are the scales, the mixing coefficients and the noise. A mixing coefficient that starts
    at zero stays at zero, because its gradient is zero.

    Args:
        prior: The initial prior.
        likelihood: The initial likelihood.
        data: The training data.
        objective: A function of a prior and observations, such as `cmgp_risk`.
        steps: The number of L-BFGS iterations.

    Returns:
        The tuned prior and likelihood.
    """
    leaves, treedef = jax.tree.flatten((prior, likelihood))
    initial_params = {
        index: jnp.asarray(leaf, data.y.dtype)
        for index, leaf in enumerate(leaves)
        if jnp.issubdtype(leaf.dtype, jnp.floating)
    }
    lbfgs = optax.lbfgs()

    def build_model(params: dict[int, Array]) -> tuple[Prior, Gaussian]:
        return jax.tree.unflatten(treedef, [params.get(i, leaf) for i, leaf in enumerate(leaves)])

    def loss_fn(params: dict[int, Array]) -> Array:
        prior, likelihood = build_model(params)
        return objective(prior, likelihood.noisy(data))

    def step(_: Array, carry: tuple[dict[int, Array], optax.OptState]) -> tuple:
        params, state = carry
        loss, grad = optax.value_and_grad_from_state(loss_fn)(params, state=state)
        updates, state = lbfgs.update(grad, state, params, value=loss, grad=grad, value_fn=loss_fn)
        return optax.apply_updates(params, updates), state

    params, _ = jax.lax.fori_loop(0, steps, step, (initial_params, lbfgs.init(initial_params)))
    return build_model(params)
