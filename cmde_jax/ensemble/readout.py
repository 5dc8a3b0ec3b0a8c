"""The closed-form minimum of `anchored_readout`, which is quadratic in the read-outs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float, PyTree

from cmde_jax.data import Clusters, Observations, take
from cmde_jax.ensemble.baselearner import compute_features
from cmde_jax.ensemble.gram import compute_gram, map_batches
from cmde_jax.ensemble.members import Ensemble
from cmde_jax.ensemble.objectives import Batch, perturb_targets
from cmde_jax.ensemble.sharding import MEMBER_AXIS, get_shard_count, shard_leading_axis
from cmde_jax.posterior import Normal

JITTER = 50  # The relative increase of the Gram matrix's diagonal, in units of machine epsilon.


class Readouts(NamedTuple):
    """The Gaussian posterior over the read-out of each member.

    Attributes:
        mean: The posterior mean.
        lower: The lower Cholesky factor of the posterior precision matrix.
    """

    mean: Float[Array, "*members features"]
    lower: Float[Array, "*members features features"]


@jax.jit
def solve_readouts(
    ensemble: Ensemble, observed: Observations, clusters: Clusters | None = None
) -> tuple[Ensemble, Readouts]:
    """Minimise `anchored_readout` for every head, in one Newton step.

    With features `Φ` and noise covariance `Σ`, a head with initial weights `θ₀` and perturbation
    `ε` becomes `(Φ Σ⁻¹ Φᵀ + I)⁻¹ (Φ Σ⁻¹ (y + ε) + θ₀)`. For `n` rows and `J` features, each member
    takes `O(n J² + J³)` time and `O(J²)` memory.

    The features and their products use the dtype of `observed.x`. The sums and the factorisation
    use the dtype of `observed.y`. When the noise is small relative to the signal, make `y`
    float64. If the result is then NaN, make `x` and `ensemble` float64 too.

    Args:
        ensemble: The ensemble. Its hidden layers stay at their initial values.
        observed: The training observations.
        clusters: The correlations of their errors, or None if those are independent.

    Returns:
        The trained ensemble, and the posterior of which its heads are samples.
    """
    heads, readouts = _map_members(
        lambda member, _: _solve_member(member, observed, clusters), ensemble, None
    )
    return ensemble.replace(weights=ensemble.start.replace(readout=heads)), readouts


@jax.jit
def readout_cavity(ensemble: Ensemble, readouts: Readouts, observed: Observations) -> Normal:
    """Compute the leave-one-out posterior of each training row.

    It divides the posterior by the row's own likelihood `N(y, noise)`. With clusters, that is an
    approximation. At a row of effectively infinite noise, the result is the posterior itself.

    Args:
        ensemble: The ensemble from `solve_readouts`.
        readouts: The posterior from `solve_readouts`.
        observed: The observations that were passed to `solve_readouts`.

    Returns:
        The mean and variance of each row's latent value given all other rows, averaged over the
        members.
    """

    def compute_for_member(member: Ensemble, readout: Readouts) -> Normal:
        def compute_for_batch(batch: Batch) -> Normal:
            rows = batch.rows
            phi = _compute_design_matrix(member, batch)
            whitened = solve_triangular(readout.lower.astype(phi.dtype), phi, lower=True)
            variance = jnp.sum(whitened**2, axis=0)
            residual = rows.y - jnp.dot(readout.mean.astype(phi.dtype), phi, precision="highest")
            # `variance / rows.noise` is the leverage of the row.
            complement = jnp.maximum(1 - variance / rows.noise, jnp.finfo(phi.dtype).eps)
            return Normal(rows.y - residual / complement, variance / complement)

        return map_batches(compute_for_batch, observed)

    cavities = _map_members(compute_for_member, ensemble, readouts)
    return jax.tree.map(lambda leaf: leaf.mean(axis=0), cavities)


def _solve_member(
    member: Ensemble, observed: Observations, clusters: Clusters | None
) -> tuple[Array, Readouts]:
    """Return the trained heads of `member`, of shape `(heads, features)`, and their posterior."""
    anchors = member.start.readout[0].T
    feature_count = len(anchors)

    def stack_features_and_targets(batch: Batch) -> Array:
        phi = _compute_design_matrix(member, batch)
        targets = jnp.vstack([perturb_targets(member, batch, clusters)[0], batch.rows.y])
        return jnp.vstack([phi, targets], dtype=phi.dtype)

    products = compute_gram(
        stack_features_and_targets,
        observed,
        member.prior.arms,
        clusters,
        leading_count=feature_count,
    )
    gram, projections = jnp.split(products, [feature_count], axis=1)
    # The prior precision is 1, increased just enough to exceed the rounding error of `gram`.
    precision = 1 + JITTER * jnp.finfo(anchors.dtype).eps * jnp.diag(gram)
    lower = jnp.linalg.cholesky(gram + jnp.diag(precision), symmetrize_input=False)
    # The last column has no perturbation and an anchor of zero, so it gives the posterior mean.
    projections += jnp.pad(anchors * jnp.sqrt(precision)[:, None], ((0, 0), (0, 1)))
    solutions = cho_solve((lower, True), projections).T
    return solutions[:-1].astype(anchors.dtype), Readouts(solutions[-1], lower)


def _compute_design_matrix(member: Ensemble, batch: Batch) -> Float[Array, "features rows"]:
    """Return the features of `member` at the arm that each row of `batch` received."""
    factual = jax.nn.one_hot(batch.rows.t, member.prior.arms, dtype=batch.rows.x.dtype)
    return compute_features(member.prior, take(member.start, 0), batch.rows.x, factual)


def _map_members(function: Callable, ensemble: Ensemble, arguments: PyTree) -> PyTree:
    """Stack `function(member, argument)` over the members, each passed as an ensemble of one.

    Each device processes one member at a time, which bounds the memory.
    """
    member_count = len(ensemble.seeds)
    group_count = math.gcd(member_count, get_shard_count(MEMBER_AXIS))

    def apply_to_member(pair: tuple[Ensemble, PyTree]) -> PyTree:
        member = jax.tree.map(lambda leaf: leaf[None], pair[0])
        return function(member.replace(prior=ensemble.prior), pair[1])

    def group_members(leaf: Array) -> Array:
        return leaf.reshape(group_count, member_count // group_count, *leaf.shape[1:])

    groups = jax.tree.map(group_members, (ensemble.replace(prior=None), arguments))
    groups = shard_leading_axis(groups, MEMBER_AXIS)
    results = jax.vmap(lambda group: jax.lax.map(apply_to_member, group))(groups)
    return jax.tree.map(lambda leaf: leaf.reshape(member_count, *leaf.shape[2:]), results)
