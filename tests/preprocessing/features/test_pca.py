"""Tests of the principal components against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA, KernelPCA

from cmde_jax.preprocessing.features.pca import NystroemKernelPCA, PCAProjection

X = np.random.default_rng(0).normal(3, [4, 2, 1, 0.5, 0.2], (60, 5)).astype(np.float32)


def assert_same_components(actual, reference, atol):
    """Compare up to the sign of each column, with `reference` scaled to a total variance of 1."""
    expected = reference / np.sqrt(reference.var(axis=0).sum())
    signs = np.sign(np.sum(np.asarray(actual) * expected, axis=0))
    assert_allclose(actual, expected * signs, atol=atol)


@pytest.mark.parametrize("whitening", [0, 1])
def test_pca_projection_matches_scikit_learn(whitening):
    pca = PCAProjection.fit(X, 3, whitening)
    expected = PCA(3, whiten=bool(whitening)).fit_transform(X)
    assert_same_components(pca.transform(X), expected, atol=1e-4)
    assert_same_components(pca.project_on_host(X), expected, atol=1e-4)


@pytest.mark.parametrize(("x", "rank"), [(X[:, [0, 1, 0, 1]], 2), (np.ones_like(X), 0)])
def test_pca_projection_has_no_more_components_than_rank(x, rank):
    assert PCAProjection.fit(x, 4).axes.shape[1] == rank


def test_nystroem_kernel_pca_matches_scikit_learn_if_every_row_is_a_landmark():
    x = X / 4
    expected = KernelPCA(3, kernel="rbf", gamma=0.5).fit_transform(x)
    assert_same_components(NystroemKernelPCA.fit(x, 3).transform(x), expected, atol=1e-3)
