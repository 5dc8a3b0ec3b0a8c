"""Tiled kernel matrices."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.prior import Dense
from cmde_jax.prior.tiling import MAX_TILE_SIZE, compute_tiled_kernel

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize("row_count", [MAX_TILE_SIZE + 1, 2 * MAX_TILE_SIZE], ids=["odd", "even"])
def test_compute_tiled_kernel_matches_untiled_kernel(row_count):
    rng = np.random.default_rng(0)
    tile_sizes = []
    left = {"x": rng.normal(size=(row_count, 3))}
    right = rng.normal(size=(7, 3))

    def pairwise(tile, right):
        tile_sizes.append(len(tile["x"]))
        return tile["x"] @ right.T

    actual = jax.jit(compute_tiled_kernel, static_argnums=0)(pairwise, left, right)
    assert tile_sizes[-1] <= MAX_TILE_SIZE < row_count
    assert_allclose(actual, left["x"] @ right.T, atol=1e-12)


def test_dense_kernel_with_three_tiles_matches_pairwise():
    x = np.random.default_rng(0).normal(size=(2 * MAX_TILE_SIZE + 89, 3))
    assert_allclose(jax.jit(Dense().kernel)(x, x), jax.jit(Dense().pairwise)(x, x), atol=1e-12)
