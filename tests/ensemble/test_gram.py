"""The batched passes over the rows against dense NumPy algebra."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cmde_jax.data import Clusters
from cmde_jax.ensemble import compute_gram, gram, map_batches
from tests.clusters import compute_error_covariance, make_clusters
from tests.problems import make_observations

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize("count", [None, 4, 16])
def test_compute_gram_matches_dense_algebra_across_padded_batches(count, monkeypatch):
    monkeypatch.setattr(gram, "MAX_BATCH_SIZE", 8)
    observed = make_observations(0, arm_count=3, row_count=29)
    matrix = np.random.default_rng(0).normal(size=(7, 29)).astype(np.float32)
    clusters, covariance = None, np.diag(observed.noise)
    if count is not None:
        clusters = make_clusters(29, count).mask(jnp.arange(29) % 6 > 0)
        covariance = compute_error_covariance(observed, clusters)

    def get_columns(batch):
        return jnp.asarray(matrix)[:, batch.positions]

    actual = jax.jit(lambda: compute_gram(get_columns, observed, 3, clusters))()
    assert actual.dtype == np.float64
    assert_array_equal(actual, actual.T)
    assert_allclose(actual, matrix @ np.linalg.solve(covariance, matrix.T), atol=3e-4)


def test_compute_gram_keeps_relative_precision_in_a_large_cluster():
    row_count = 20_000
    observed = make_observations(0, arm_count=1, row_count=row_count)
    observed = observed.replace(noise=jnp.ones(row_count))
    clusters = Clusters(jnp.zeros(row_count, int), jnp.array([0.5, 0.48]), 1)

    def get_columns(batch):
        return jnp.ones((1, len(batch.positions)), jnp.float32)

    actual = jax.jit(lambda: compute_gram(get_columns, observed, 1, clusters))()
    assert_allclose(actual, row_count / (0.02 + 0.98 * row_count), rtol=1e-4)


def test_map_batches_returns_each_row_in_order(monkeypatch):
    monkeypatch.setattr(gram, "MAX_BATCH_SIZE", 8)
    observed = make_observations(0, row_count=29)
    positions, x = map_batches(lambda batch: (batch.positions, batch.rows.x), observed)
    assert_array_equal(positions, np.arange(29))
    assert_array_equal(x, observed.x)
