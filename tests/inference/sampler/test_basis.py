"""The sampler's wide features against the kernels of the components that members get."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax._utils.precision import to_float32
from cmde_jax.inference.sampler.basis import WideFeatures
from cmde_jax.models.arms import WideTerm
from cmde_jax.models.config import Rectified
from cmde_jax.prior import Prior


@pytest.mark.parametrize(("activation", "bias"), [(None, 0.0), ("cosine", 0.0), ("gelu", 1.5)])
def test_wide_features_have_the_kernel_of_the_component(activation, bias):
    rng = np.random.default_rng(0)
    x, arms = np.float32(rng.normal(size=(5, 4))), np.eye(2, dtype=np.float32)[[0, 1, 1, 0, 1]]
    mixing, width = np.array([[1.0, 0.5], [0.2, -1.0]]), 100_000 if activation else 1
    term = WideTerm(rng.normal(size=(4, 2)) / 2, mixing, Rectified(1, 0), activation, width, bias)
    wide = to_float32(WideFeatures.sample([term], [rng]))
    features = wide.activate(wide.weights @ x.T + wide.biases[:, None]) * (wide.loadings @ arms.T)
    prior = to_float32(Prior((term.build_component(np.ones(1)),)))
    expected = prior.covariance(*map(jnp.asarray, (x, arms, x, arms)))
    # The read-out's bias is a constant, which the sampler leaves to the constant terms.
    expected -= bias**2 * arms @ mixing @ mixing.T @ arms.T
    assert_allclose(features.T @ features, expected, atol=0.05)
