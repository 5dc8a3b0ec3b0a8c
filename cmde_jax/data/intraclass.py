"""The posterior mean of the correlations within clusters and cells, by quadrature on a grid."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

MAX_TOTAL_CORRELATION = 0.98  # It keeps the correlation matrix well conditioned.
# The grid is geometric in the ratio of each random effect's variance to the independent variance.
MIN_RATIO = 1e-5
GRID_SIZE = 56
# The prior is Dirichlet(1/4, 1/4, 1), which is uniform in the root of the total correlation. With
# few clusters, its posterior mean widens an interval about as much as Student's t would.
PRIOR_CONCENTRATION = 0.25


@functools.partial(jax.jit, static_argnames=("cluster_count", "arm_count"))
def estimate_correlations(
    residuals: Float[Array, " rows"], cells: Int[Array, " rows"], cluster_count: int, arm_count: int
) -> Float[Array, "2"]:
    """Return `Clusters.fit_correlations`. Rows whose index in `cells` is too large are ignored."""
    cell_count, dtype = cluster_count * arm_count, residuals.dtype
    sizes = jax.ops.segment_sum(jnp.ones_like(residuals), cells, cell_count)
    means = jax.ops.segment_sum(residuals, cells, cell_count) / jnp.maximum(sizes, 1)
    within = jnp.sum(jnp.where(cells < cell_count, residuals - means[cells], 0) ** 2)
    sizes, means = sizes.reshape(-1, arm_count), means.reshape(-1, arm_count)

    max_ratio = MAX_TOTAL_CORRELATION / (1 - MAX_TOTAL_CORRELATION)
    ratios = jnp.geomspace(MIN_RATIO, max_ratio, GRID_SIZE, dtype=dtype)
    evaluate = functools.partial(_compute_log_likelihoods, sizes, means, within, ratios)
    log_likelihoods = jax.lax.map(evaluate, ratios).T

    grid = jnp.stack(jnp.meshgrid(ratios, ratios, indexing="ij"))
    correlations = grid / (1 + grid.sum(axis=0, keepdims=True))
    total = correlations.sum(axis=0)
    # This includes the Jacobian of the logarithms of the ratios.
    log_prior = PRIOR_CONCENTRATION * jnp.log(correlations).sum(axis=0) + jnp.log1p(-total)
    is_valid = (total <= MAX_TOTAL_CORRELATION) & jnp.isfinite(log_likelihoods)
    weights = jax.nn.softmax(jnp.where(is_valid, log_likelihoods + log_prior, -jnp.inf), axis=None)
    return jnp.sum(weights[None] * correlations, axis=(1, 2))


def _compute_log_likelihoods(
    sizes: Float[Array, "clusters arms"],
    means: Float[Array, "clusters arms"],
    within: Float[Array, ""],
    cluster_ratios: Float[Array, " grid"],
    cell_ratio: Float[Array, ""],
) -> Float[Array, " grid"]:
    """Return the restricted log likelihood at each of `cluster_ratios`, up to a constant.

    `sizes` and `means` describe the cells, and `within` is the sum of squares around those means.
    With the arms' indicators `X`, the residuals `r` and their covariance `V` up to a scale, the
    Cholesky factor of `[X r]ᵀ V⁻¹ [X r]` gives both `det XᵀV⁻¹X` and the residual sum of squares.
    That matrix is a sum of terms within cells, between a cluster's cells, and between clusters.
    """
    cluster_count, arm_count = sizes.shape
    tiny = jnp.finfo(means.dtype).tiny
    indicators = jnp.tile(jnp.eye(arm_count, dtype=means.dtype)[None], (cluster_count, 1, 1))
    z = jnp.concatenate([indicators, means[..., None]], axis=2)
    cell_weights = sizes / (1 + cell_ratio * sizes)
    totals = cell_weights.sum(axis=1)
    centres = jnp.sum(cell_weights[..., None] * z, axis=1) / jnp.maximum(totals, tiny)[:, None]
    deviations = z - centres[:, None]
    inflations = 1 + cluster_ratios[:, None] * totals[None]

    einsum = functools.partial(jnp.einsum, precision="highest")
    is_arm_empty = sizes.sum(axis=0) == 0
    gram = jnp.diag(jnp.append(is_arm_empty, within + tiny))
    gram += einsum("ca,cai,caj->ij", cell_weights, deviations, deviations)
    gram = gram[None] + einsum("gc,ci,cj->gij", totals[None] / inflations, centres, centres)
    log_pivots = jnp.log(jnp.diagonal(jnp.linalg.cholesky(gram), axis1=1, axis2=2))
    log_determinant = jnp.log1p(cell_ratio * sizes).sum() + jnp.log(inflations).sum(axis=1)
    degrees_of_freedom = sizes.sum() - jnp.sum(~is_arm_empty)
    log_pivot_sum = log_pivots[:, :-1].sum(axis=1) + degrees_of_freedom * log_pivots[:, -1]
    return -log_determinant / 2 - log_pivot_sum
