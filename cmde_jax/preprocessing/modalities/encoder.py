"""Unsupervised features of images and embeddings."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cmde_jax._utils.batching import map_padded_batches
from cmde_jax.errors import InputError
from cmde_jax.preprocessing.features.pca import NystroemKernelPCA, PCAProjection, Rows
from cmde_jax.preprocessing.features.scaling import Scaler
from cmde_jax.preprocessing.modalities.images import PixelRange, read_images
from cmde_jax.preprocessing.modalities.patches import PatchFilters
from cmde_jax.preprocessing.modalities.reading import Modality
from cmde_jax.preprocessing.ordering import order_rows

MAX_SAMPLE_SIZE = 4096  # The maximum number of rows to which the feature maps are fitted.


class FeatureBlocks(NamedTuple):
    """Three feature matrices of one modality.

    The columns of each are in descending order of variance, and have a total variance near 1.

    Attributes:
        linear: Principal components of the pixels or of the embedding.
        kernel: Components of an RBF kernel on the principal components.
        clustered: Components of an RBF kernel on the patch features, or on the embedding. Each row
            is shrunk towards its nearest training rows, which tightens clusters.
    """

    linear: np.ndarray
    kernel: np.ndarray
    clustered: np.ndarray


@dataclass(frozen=True)
class ModalityEncoder:
    """The maps from one modality to its `FeatureBlocks`.

    Attributes:
        name: The modality's key in `X`.
        scaling: The range of the training images, or the standardisation of an embedding.
        patch_filters: The map from images to patch features, or None for an embedding.
        linear_pca: The projection of the flattened values.
        kernel_pca: The map from the output of `linear_pca` to the second block.
        patch_pca: The partly whitened projection of the patch features, or of the embedding.
        cluster_pca: The map from the output of `patch_pca` to the third block, before shrinkage.
        anchors: The output of `cluster_pca` for the sampled training rows.
        linear_count: The number of components of `linear_pca` in the first block.
        neighbour_count: The number of anchors towards whose mean a row is shrunk.
        shrinkage: The weight of that mean.
    """

    name: str
    scaling: PixelRange | Scaler
    patch_filters: PatchFilters | None
    linear_pca: PCAProjection
    kernel_pca: NystroemKernelPCA
    patch_pca: PCAProjection
    cluster_pca: NystroemKernelPCA
    anchors: np.ndarray
    linear_count: int = 48
    neighbour_count: int = 10
    shrinkage: float = 0.6

    @classmethod
    def fit(cls, modality: Modality, rng: np.random.Generator) -> tuple[Self, FeatureBlocks] | None:
        """Return the encoder and the features of `modality`, or None if all its rows are equal."""
        scaling: PixelRange | Scaler
        if modality.is_image:
            values, scaling = read_images(modality.values, repr(modality.name))
        else:
            scaling = Scaler.fit(vectors := modality.read_embedding())
            values = scaling.transform(vectors).astype(np.float32)
        flat = values.reshape(len(values), -1)
        indices = order_rows(flat)[rng.permutation(len(values))[:MAX_SAMPLE_SIZE]]
        linear_pca = PCAProjection.fit(flat[indices], 64)
        if not linear_pca.axes.size:
            return None
        sample, filters = values[indices], None
        if modality.is_image:
            filters = PatchFilters.fit(sample, rng)
            sample = map_padded_batches(filters.transform, sample)
        patch_pca = PCAProjection.fit(sample, 128, whitening=0.5)
        linear_components = map_padded_batches(linear_pca.transform, flat[indices])
        patch_components = map_padded_batches(patch_pca.transform, sample)
        kernel_pca = NystroemKernelPCA.fit(linear_components, 128)
        cluster_pca = NystroemKernelPCA.fit(patch_components, 256)
        anchors = map_padded_batches(cluster_pca.transform, patch_components)
        maps = filters, linear_pca, kernel_pca, patch_pca, cluster_pca
        encoder = cls(modality.name, scaling, *maps, anchors)
        # If every row is in the sample, reusing the anchors avoids a second convolution.
        unshrunk = anchors[np.argsort(indices)] if len(indices) == len(values) else None
        return encoder, encoder._compute_blocks(values, unshrunk)

    def transform(self, modality: Modality) -> FeatureBlocks:
        """Return the features of `modality`, which must be of the same kind as in training."""
        width = len(self.linear_pca.centre)
        if modality.is_image != (self.patch_filters is not None):
            expected = "an embedding" if modality.is_image else "images"
            raise InputError(f"The model was fitted on {expected} as {self.name!r}. Pass the same.")
        if isinstance(self.scaling, PixelRange):
            assert self.patch_filters is not None
            channel_count = self.patch_filters.filters.shape[2]
            # The side length is that of training, whatever the present `IMAGE_SIZE`.
            shape = math.isqrt(width // channel_count), channel_count
            images, _ = read_images(modality.values, repr(modality.name), self.scaling, shape)
            return self._compute_blocks(images, None)
        vectors = modality.read_embedding()
        if vectors.shape[1] != width:
            raise InputError(
                f"{self.name!r} has {vectors.shape[1]:,} columns, but the model was fitted on "
                f"{width:,}. Use the same encoder as in training."
            )
        return self._compute_blocks(self.scaling.transform(vectors).astype(np.float32), None)

    def _compute_blocks(self, values: np.ndarray, unshrunk: np.ndarray | None) -> FeatureBlocks:
        """Return the features of scaled `values`, reusing their `unshrunk` third block if known."""
        if unshrunk is None:
            unshrunk = map_padded_batches(self._compute_unshrunk, values)
        flat = values.reshape(len(values), len(self.linear_pca.centre))
        linear = map_padded_batches(self.linear_pca.transform, flat)
        kernel = map_padded_batches(self.kernel_pca.transform, linear)
        settings = self.anchors, self.neighbour_count, self.shrinkage
        shrunk = map_padded_batches(lambda rows: _shrink_rows(rows, *settings), unshrunk)
        return FeatureBlocks(linear[:, : self.linear_count], kernel, shrunk)

    def _compute_unshrunk(self, values: Any) -> Any:
        """Return the third block for a batch of scaled `values`, before shrinkage."""
        features = values if self.patch_filters is None else self.patch_filters.transform(values)
        return self.cluster_pca.transform(self.patch_pca.transform(features))


@jax.jit(static_argnames=("neighbour_count", "weight"))
def _shrink_rows(
    rows: Rows, anchors: Float[Array, "anchors columns"], neighbour_count: int, weight: float
) -> Rows:
    """Average each of `rows` with the mean of its nearest `anchors`, which gets `weight`."""
    # The similarity is the negative squared distance, up to a constant for each row.
    products = 2 * jnp.matmul(rows, anchors.T, precision="highest")
    _, indices = jax.lax.top_k(products - jnp.sum(anchors**2, axis=1)[None], neighbour_count)
    return (1 - weight) * rows + weight * anchors[indices].mean(axis=1)
