"""Objectives that the hyperparameters of the exact engine minimise."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float

from cmde_jax.data import Observations
from cmde_jax.gp import exact
from cmde_jax.posterior import Normal
from cmde_jax.prior import Prior

Loss = Float[Array, ""]


def negative_log_evidence(prior: Prior, observed: Observations) -> Loss:
    """Compute the negative log marginal likelihood `(yᵀK⁻¹y + log det K + n log 2π) / 2`.

    `K` is the prior covariance of the observations plus their noise variances. Only first
    derivatives are available.

    Args:
        prior: The prior over the latent function.
        observed: The `n` observations.

    Returns:
        The scalar objective.
    """
    return compute_evidence_and_cavity(prior, observed)[0]


def cmgp_risk(prior: Prior, observed: Observations) -> Loss:
    """Compute the risk-based empirical Bayes objective of CMGP (Alaa and van der Schaar, 2017).

    A row's risk is the squared leave-one-out error of its factual outcome, plus the posterior
    variance of its counterfactual outcome, including noise. With more than two arms, that variance
    is averaged over the arms that the row did not receive.

    Args:
        prior: The prior over the latent function.
        observed: The observations.

    Returns:
        The mean risk over the rows.
    """
    posterior = exact.condition(prior, observed)
    factual = jax.nn.one_hot(observed.t, prior.arms, dtype=observed.y.dtype)
    noise = observed.noise @ factual / jnp.maximum(factual.sum(axis=0), 1)
    variance = jnp.diagonal(posterior.moments(observed.x).covariance, axis1=1, axis2=2)
    counterfactual = jnp.sum((1 - factual) * (variance + noise[None, :]), axis=1) / (prior.arms - 1)
    return jnp.mean((observed.y - posterior.cavity().mean) ** 2 + counterfactual)


def compute_evidence_and_cavity(prior: Prior, observed: Observations) -> tuple[Loss, Normal]:
    """Return `negative_log_evidence`, and the leave-one-out posteriors that its gradient yields.

    The gradient is one reverse pass through the kernel, with the cotangent `(K⁻¹ − aaᵀ) / 2`,
    where `a = K⁻¹y`. The cotangent is symmetric, so the pass covers only the kernel's left
    argument, with a factor of 2. The Cholesky factorisation is not differentiated, so only first
    derivatives are available.
    """
    embedding = exact.embed_observations(prior, observed)
    right, detached = jax.lax.stop_gradient((embedding, observed))
    # `left` has the value of `embedding`, and twice its derivative.
    left = jax.tree.map(lambda leaf, constant: 2 * leaf - constant, embedding, right)
    kernel = prior.pairwise(left, right)

    lower = exact.compute_cholesky(jax.lax.stop_gradient(kernel), detached.noise)
    precision = exact.invert_from_cholesky(lower)
    a = cho_solve((lower, True), detached.y)
    value = jnp.sum(a * detached.y + jnp.log(2 * jnp.pi)) / 2 + jnp.sum(jnp.log(jnp.diag(lower)))

    cotangent = (precision - jnp.outer(a, a)) / 2
    diagonal = jnp.diag(precision)
    surrogate = jnp.sum(cotangent * kernel)
    surrogate += jnp.sum((diagonal - a**2) / 2 * observed.noise + a * observed.y)
    return _attach_gradient(value, surrogate), exact.compute_cavity(detached, a, diagonal)


@jax.custom_jvp
def _attach_gradient(value: Loss, surrogate: Loss) -> Loss:
    """Return `value` with the derivatives of `surrogate`, whose own value XLA then eliminates."""
    return value


_attach_gradient.defjvp(lambda primals, tangents: (primals[0], tangents[1]))
