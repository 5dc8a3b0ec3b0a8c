"""A convolutional layer whose filters are whitened patches of the training images.

The method follows Coates, Lee and Ng (2011). It needs no labels and no pretrained weights.
"""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float
from numpy.lib.stride_tricks import sliding_window_view

from cmde_jax._utils.precision import to_float32

PATCH_SIZE = 5  # The side length of a filter, in pixels of the resized image.
FILTER_COUNT = 96  # The number of features in each pooling cell.


class PatchFilters(struct.PyTreeNode):
    """A map from images to thresholded filter responses, pooled over a square grid.

    Attributes:
        filters: The convolution kernels, with the whitening included.
        thresholds: The response above which each filter is active.
        grid_size: The number of pooling cells along each side of the image.
    """

    filters: Float[Array, "size size channels filters"]
    thresholds: Float[Array, " filters"]
    grid_size: int = struct.field(pytree_node=False, default=6)

    @classmethod
    def fit(cls, images: np.ndarray, rng: np.random.Generator) -> Self:
        """Sample patches of `images` with `rng`, ZCA-whiten them, and draw filters among them."""
        windows = sliding_window_view(images, (PATCH_SIZE, PATCH_SIZE, images.shape[3]), (1, 2, 3))
        sample = windows[tuple(rng.integers(size, size=20_000) for size in windows.shape[:4])]
        patches = sample.reshape(len(sample), -1).astype(np.float64)
        centre = patches.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(patches, rowvar=False))
        whitening = axes / np.sqrt(variances + 0.03 * variances.mean() + 1e-12) @ axes.T
        whitened = (patches - centre) @ whitening
        # Sampling in proportion to contrast avoids blank patches, which make poor filters.
        norms = np.linalg.norm(whitened, axis=1) + 1e-9
        indices = rng.choice(len(whitened), FILTER_COUNT, replace=False, p=norms / norms.sum())
        filters = whitening @ (whitened[indices] / norms[indices, None]).T
        return cls(*to_float32((filters.reshape(*sample.shape[1:], -1), centre @ filters + 0.5)))

    @jax.jit
    def transform(self, images: Float[Array, "rows size size channels"]) -> Float[Array, "rows _"]:
        """Return the features of `images`. A sequential map keeps the responses in cache."""
        return jax.lax.map(self._transform_image, images)

    def _transform_image(self, image: Float[Array, "size size channels"]) -> Float[Array, " _"]:
        options: Any = {"dimension_numbers": ("NHWC", "HWIO", "NHWC"), "precision": "highest"}
        output = jax.lax.conv_general_dilated(image[None], self.filters, (1, 1), "VALID", **options)
        responses = jax.nn.relu(output[0] - self.thresholds[None, None])
        # Each pixel is shared between its two nearest cells along each axis, with linear weights.
        coordinates = (np.arange(len(responses)) + 0.5) * self.grid_size / len(responses) - 0.5
        distances = np.abs(coordinates - np.arange(self.grid_size)[:, None])
        weights = np.float32(np.maximum(1 - distances, 0))
        pooled = jnp.einsum("hwf,ih,jw->ijf", responses, weights, weights, precision="highest")
        return jnp.sqrt(pooled).ravel()
