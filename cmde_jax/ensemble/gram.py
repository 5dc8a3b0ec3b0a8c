"""Passes over batches of the training rows: Gram matrices, and per-row outputs."""

import itertools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from cmde_jax.data.clusters import Clusters
from cmde_jax.data.dataset import Observations, take, validate_shapes
from cmde_jax.ensemble.objectives import Batch
from cmde_jax.ensemble.sharding import ROW_AXIS, get_shard_count, shard_leading_axis

MAX_BATCH_SIZE = 1900  # Transposing is slow when the stride is a power of two.
PANEL_COUNT = 5  # The upper row panels of a symmetric product cover only 60% of it.

MatrixFn = Callable[[Batch], Float[Array, "features rows"]]


def compute_gram(
    matrix_fn: MatrixFn,
    observed: Observations,
    arm_count: int,
    clusters: Clusters | None = None,
    *,
    leading_count: int | None = None,
) -> Float[Array, "leading features"]:
    """Compute `M Σ⁻¹ Mᵀ` in batches of rows, where `Σ` is the covariance of the errors.

    The products use the dtype of `M`, and the sums use the dtype of `observed.y`. With `clusters`,
    a first pass sums `M` over each cell, which takes `O(clusters × arms × features)` memory. The
    second pass decorrelates the columns before their product, so that no cancellation follows it.

    Args:
        matrix_fn: A function from a batch to its columns of `M`. They must be finite at the
            padding, whose `positions` are at least `total`, and which is then ignored.
        observed: The observations, whose `noise` is the diagonal of `Σ`.
        arm_count: The number of arms.
        clusters: The correlations of the errors, or None if they are independent.
        leading_count: The number of leading rows of the result to compute. The default is all.

    Returns:
        The symmetric Gram matrix, or its first `leading_count` rows.
    """
    batches, sum_dtype = _stack_batches(observed), observed.y.dtype

    def compute_scaled(batch: Batch) -> Array:
        m = matrix_fn(batch)
        scale = jnp.where(batch.positions < batch.total, batch.rows.noise**-0.5, 0)
        return m * scale.astype(m.dtype)[None]

    spec = jax.eval_shape(compute_scaled, take(take(batches, 0), 0))
    size = spec.shape[0]
    height = size if leading_count is None else leading_count
    bounds = [height * index // PANEL_COUNT for index in range(PANEL_COUNT + 1)]
    spans = list(itertools.pairwise(bounds))
    compute_whitened: MatrixFn = compute_scaled
    if clusters is not None:
        zeros = jnp.zeros((clusters.count * arm_count, size), sum_dtype)
        compute_whitened = _decorrelate_columns(compute_scaled, observed, clusters, zeros)

    def add_panels(panels: list[Array], batch: Batch) -> list[Array]:
        m = compute_whitened(batch)
        transposed = jax.lax.optimization_barrier(m.T)  # XLA would transpose once for each panel.
        return [
            panel + jnp.matmul(m[a:b], transposed[:, a:], precision="highest").astype(sum_dtype)
            for panel, (a, b) in zip(panels, spans, strict=True)
        ]

    initial = [jnp.zeros((stop - start, size - start), sum_dtype) for start, stop in spans]
    panels = zip(_fold_batches(add_panels, initial, batches), bounds, strict=False)
    upper = jnp.vstack([jnp.pad(panel, ((0, 0), (start, 0))) for panel, start in panels])
    return jnp.triu(upper) + jnp.pad(jnp.triu(upper[:, :height], 1).T, ((0, 0), (0, size - height)))


def map_batches(function: Callable[[Batch], PyTree], observed: Observations) -> PyTree:
    """Apply a function to the same batches as `compute_gram`, and concatenate the results.

    Args:
        function: A function from a batch to a pytree of arrays whose first axis indexes its rows.
        observed: The observations.

    Returns:
        That pytree, with one entry on the first axis for each row of `observed`.
    """
    outputs = jax.vmap(lambda shard: jax.lax.map(function, shard))(_stack_batches(observed))
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 3)[: len(observed.y)], outputs)


def sum_batches(function: Callable[[Batch], PyTree], observed: Observations) -> PyTree:
    """Apply a function to the same batches as `compute_gram`, and add the results.

    Args:
        function: A function from a batch to a pytree of arrays. It must ignore the padding.
        observed: The observations.

    Returns:
        The sum of those pytrees.
    """
    batches = _stack_batches(observed)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, take(take(batches, 0), 0)))
    return _fold_batches(lambda sums, b: jax.tree.map(jnp.add, sums, function(b)), zeros, batches)


def _decorrelate_columns(
    matrix_fn: MatrixFn, observed: Observations, clusters: Clusters, zeros: Float[Array, "cells _"]
) -> MatrixFn:
    """Return the function for the columns of `M Wᵀ`, where `WᵀW` is the inverse correlation."""
    cell_count = len(zeros)
    cells = clusters.compute_cell_indices(observed.t, cell_count // clusters.count)

    def get_cells(batch: Batch) -> Array:
        return cells.at[batch.positions].get(mode="fill", fill_value=cell_count)

    def add_cell_sums(sums: Array, batch: Batch) -> Array:
        return sums.at[get_cells(batch)].add(matrix_fn(batch).T.astype(sums.dtype), mode="drop")

    sums = _fold_batches(add_cell_sums, zeros, _stack_batches(observed))
    offsets = clusters.compute_whitening_offsets(sums, observed.t)
    scale = (1 - clusters.correlations.astype(sums.dtype).sum()) ** -0.5

    def compute_decorrelated(batch: Batch) -> Array:
        m, batch_cells = matrix_fn(batch), get_cells(batch)
        decorrelated = ((m - offsets[batch_cells].T) * scale).astype(m.dtype)
        return jnp.where(batch_cells[None] < cell_count, decorrelated, m)

    return compute_decorrelated


def _fold_batches(add: Callable[[PyTree, Batch], PyTree], zeros: PyTree, batches: Batch) -> PyTree:
    """Fold `add` over the batches of each shard, starting from `zeros`, and sum over the shards."""

    def sum_shard(shard: Batch) -> PyTree:
        return jax.lax.scan(lambda sums, batch: (add(sums, batch), None), zeros, shard)[0]

    return jax.tree.map(lambda sums: sums.sum(axis=0), jax.vmap(sum_shard)(batches))


def _stack_batches(observed: Observations) -> Batch:
    """Pad `observed`, and reshape its row axis to `(shard_count, batch_count, batch_size)`."""
    validate_shapes(observed)
    row_count = len(observed.y)
    shard_count = get_shard_count(ROW_AXIS)
    batch_count = math.ceil(row_count / (shard_count * MAX_BATCH_SIZE))
    shape = shard_count, batch_count, math.ceil(row_count / (shard_count * batch_count))

    def stack_leaf(leaf: Array) -> Array:
        padding = [(0, math.prod(shape) - row_count)] + [(0, 0)] * (leaf.ndim - 1)
        return jnp.pad(leaf, padding, constant_values=1).reshape(*shape, *leaf.shape[1:])

    indices = jnp.arange(math.prod(shape)).reshape(shape)
    batches = Batch(jax.tree.map(stack_leaf, observed), indices, row_count)
    return shard_leading_axis(batches, ROW_AXIS)
