"""The convolutional architecture against neural-tangents and XLA's convolution."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.prior import Convolutional

pytestmark = pytest.mark.usefixtures("float64", "lenient_ranks")


@pytest.mark.usefixtures("stax")
def test_convolutional_kernel_at_depth_zero_equals_feature_gram_matrix():
    """With no hidden layer the features are exact, which checks the pooling and the scaling."""
    x = jnp.asarray(np.random.default_rng(0).normal(size=(3, 48)))
    architecture = Convolutional(depth=0, shape=(4, 4, 3), pooling=2, weight_std=1.3)
    features = np.asarray(jax.jit(jax.vmap(architecture.features))(x))
    assert_allclose(jax.jit(architecture.kernel)(x, x), features @ features.T, atol=1e-6)


@pytest.mark.parametrize("stride", [1, 2])
def test_extract_patches_matches_xla_convolution(stride):
    rng = np.random.default_rng(0)
    images = rng.normal(size=(1, 6, 5, 2))
    filters = rng.normal(size=(3, 3, 2, 4))
    expected = jax.lax.conv_general_dilated(
        images, filters, (stride,) * 2, "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    patches = jax.jit(Convolutional(shape=(6, 5, 2), stride=stride)._extract_patches)(images)
    assert_allclose(np.asarray(patches) @ filters.reshape(-1, 4), expected, atol=1e-9)


def test_convolutional_rejects_view_of_wrong_size():
    with pytest.raises(ValueError, match="has 16 values, but view returns 17"):
        Convolutional(shape=(4, 4, 1)).inputs(jnp.zeros((2, 17)))
