"""Kernel matrices computed one tile of rows at a time, so that intermediates stay in cache.

`jax.lax.map` with `batch_size` is not a substitute: on a CPU it is slower, and rounds differently.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

MAX_TILE_SIZE = 256  # In rows of `left`. It bounds the size of a kernel's intermediate arrays.


def compute_tiled_kernel(
    pairwise: Callable[[PyTree, PyTree], Array], left: PyTree, right: PyTree
) -> Float[Array, "rows other_rows"]:
    """Return `pairwise(left, right)`. The first axis of every array in `left` must index rows."""
    row_count = len(jax.tree.leaves(left)[0])
    if row_count <= MAX_TILE_SIZE:
        return pairwise(left, right)
    tile_count = math.ceil(row_count / MAX_TILE_SIZE)
    size = math.ceil(row_count / tile_count)

    def fill_tile(matrix: Array, start: Array) -> tuple[Array, None]:
        # Dynamic slices clamp `start`, so the last tile may overlap the previous one.
        tile = jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, start, size), left)
        return jax.lax.dynamic_update_slice_in_dim(matrix, pairwise(tile, right), start, 0), None

    zeros = jnp.zeros_like(jax.eval_shape(pairwise, left, right))
    return jax.lax.scan(fill_tile, zeros, size * jnp.arange(tile_count))[0]
