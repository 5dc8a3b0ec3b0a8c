"""Random clusters, and the dense covariance of their errors."""

import itertools

import jax.numpy as jnp
import numpy as np

from cmde_jax.data import Clusters


def make_clusters(row_count, count=5, correlations=(0.3, 0.4)):
    """Return clusters of unequal sizes, of which the last is empty."""
    indices = np.random.default_rng(0).integers(count - 1, size=row_count)
    return Clusters(jnp.asarray(indices), jnp.asarray(correlations), count)


def compute_error_covariance(observed, clusters):
    """Return the covariance of the errors of `observed`, as a NumPy matrix."""
    indices, t, std = np.asarray(clusters.indices), np.asarray(observed.t), np.sqrt(observed.noise)
    cluster_correlation, cell_correlation = np.asarray(clusters.correlations)
    correlation = np.eye(len(t))
    for i, j in itertools.permutations(range(len(t)), 2):
        if 0 <= indices[i] == indices[j] < clusters.count:
            correlation[i, j] = cluster_correlation + cell_correlation * (t[i] == t[j])
    return np.outer(std, std) * correlation
