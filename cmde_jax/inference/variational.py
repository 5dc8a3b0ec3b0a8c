"""Mean-field variational inference with reparameterised gradients, over any pytree.

A step is split into `compute_gradient` and `apply_gradient`, so that several gradients can be
taken at one point in parallel.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree


class MeanField(struct.PyTreeNode):
    """An independent Gaussian for each entry of a pytree.

    Attributes:
        mean: The means.
        log_sd: The log standard deviations, in the structure of `mean`.
        point: Further parameters, which are optimised without uncertainty.
    """

    mean: PyTree
    log_sd: PyTree
    point: PyTree = None

    @jax.jit
    def sample(self, normal: Float[Array, " size"]) -> PyTree:
        """Return the sample that corresponds to the flat standard normal vector `normal`."""
        (mean, unravel), (log_sd, _) = ravel_pytree(self.mean), ravel_pytree(self.log_sd)
        return unravel(mean + jnp.exp(log_sd) * normal)


class VariationalState(NamedTuple):
    """What one step passes to the next."""

    posterior: MeanField
    optimiser_state: optax.OptState


class ElboGradient(NamedTuple):
    """Minus the evidence lower bound, its gradient, and the likelihood's auxiliary output."""

    loss: Float[Array, ""]
    gradient: MeanField
    auxiliary: Any


def init(posterior: MeanField, optimiser: optax.GradientTransformation) -> VariationalState:
    """Return the state before the first step."""
    return VariationalState(posterior, optimiser.init(posterior))


def compute_normal_kl(posterior: MeanField) -> Float[Array, ""]:
    """Return the Kullback-Leibler divergence of `posterior` from a standard normal prior."""
    mean, log_sd = ravel_pytree(posterior.mean)[0], ravel_pytree(posterior.log_sd)[0]
    return jnp.sum((mean**2 + jnp.exp(2 * log_sd) - 1) / 2 - log_sd)


def compute_gradient(
    posterior: MeanField,
    normal: Float[Array, " size"],
    compute_nll: Callable[[PyTree, PyTree], tuple[Array, Any]],
    compute_kl: Callable[[MeanField], Array] = compute_normal_kl,
) -> ElboGradient:
    """Estimate the gradient of the bound from one sample.

    Args:
        posterior: The point at which to differentiate.
        normal: The standard normal vector that determines the sample.
        compute_nll: Maps the sample and `posterior.point` to the negative log likelihood and an
            auxiliary output.
        compute_kl: Maps `posterior` to its divergence from the prior.

    Returns:
        The loss, its gradient and the auxiliary output.
    """

    def compute_loss(posterior: MeanField) -> tuple[Array, Any]:
        nll, auxiliary = compute_nll(posterior.sample(normal), posterior.point)
        return nll + compute_kl(posterior), auxiliary

    (loss, auxiliary), gradient = jax.value_and_grad(compute_loss, has_aux=True)(posterior)
    return ElboGradient(loss, gradient, auxiliary)


def apply_gradient(
    state: VariationalState,
    gradient: MeanField,
    optimiser: optax.GradientTransformation,
    learning_rate: PyTree,
) -> VariationalState:
    """Take one step. `learning_rate` is a scalar, or any prefix of the posterior's structure."""
    updates, optimiser_state = optimiser.update(gradient, state.optimiser_state)
    updates = jax.tree.map(lambda rate, part: optax.tree.scale(-rate, part), learning_rate, updates)
    return VariationalState(optax.apply_updates(state.posterior, updates), optimiser_state)
