"""Principal component analysis of vectors, and of an RBF kernel over them."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float
from scipy.linalg import eigh

from cmde_jax._utils.batching import map_padded_batches
from cmde_jax._utils.precision import to_float32
from cmde_jax.prior import Dense

MAX_LANDMARK_COUNT = 1024  # Bounds the size of the kernel matrix and of its eigenproblem.

Rows = Float[Array, "rows columns"]


class PCAProjection(struct.PyTreeNode):
    """A projection onto the leading principal components, whose variances sum to 1.

    Attributes:
        centre: The mean of each input column.
        axes: The principal axes in descending order of variance, with the scaling included.
    """

    centre: Float[Array, " columns"]
    axes: Float[Array, "columns components"]

    @classmethod
    def fit(cls, x: np.ndarray, component_count: int, whitening: float = 0.0) -> Self:
        """Fit the projection by a randomised singular value decomposition.

        Args:
            x: The training rows.
            component_count: The number of components. There are fewer if `x` has a lower rank.
            whitening: The whitening exponent. At 0 the components keep their relative variances,
                and at 1 their variances are equal.
        """
        from sklearn.utils.extmath import randomized_svd  # Slow to import.

        centre = x.mean(axis=0, dtype=np.float64).astype(np.float32)
        rank = min(component_count, *x.shape)
        _, singular_values, axes = randomized_svd(x - centre, rank, n_iter=3, random_state=0)
        stds = singular_values / len(x) ** 0.5
        stds = stds[stds > 1e-3 * stds[0] + 1e-6 * np.linalg.norm(centre)]
        scales = stds**-whitening / np.linalg.norm(stds ** (1 - whitening))
        return cls(*to_float32((centre, axes[: len(stds)].T * scales)))

    @jax.jit
    def transform(self, x: Rows) -> Float[Array, "rows components"]:
        """Return the components of the rows of `x`."""
        return jnp.matmul(x - self.centre[None], self.axes, precision="highest")

    def project_on_host(self, x: np.ndarray) -> np.ndarray:
        """Compute `transform(x)` with NumPy in float64, so that no row count needs compiling."""
        return (x.astype(np.float64) - np.asarray(self.centre)) @ np.asarray(self.axes)


class NystroemKernelPCA(struct.PyTreeNode):
    """Kernel principal components, by Nyström's method.

    The kernel is that of a cosine network, `exp(−‖u − v‖² / 2)`. The inner product of two rows'
    components approximates the centred kernel, up to a constant factor.

    Attributes:
        landmarks: The training rows against which the kernel is evaluated.
        projection: The map from those kernel values to the components.
    """

    landmarks: Float[Array, "landmarks columns"]
    projection: PCAProjection

    @classmethod
    def fit(cls, x: np.ndarray, component_count: int) -> Self:
        """Fit up to `component_count` components. Shuffle `x`: its first rows are the landmarks."""
        landmarks = x[:MAX_LANDMARK_COUNT]
        kernel = map_padded_batches(lambda rows: _compute_rbf(rows, landmarks), x).astype(float)
        centre = kernel.mean(axis=0)
        gram = kernel[: len(landmarks)]
        covariance = (kernel - centre).T @ (kernel - centre) / len(x)
        variances, axes = eigh(covariance, gram + 1e-3 * np.eye(len(gram)))
        leading = np.flatnonzero(variances > 1e-6 * variances[-1])[::-1][:component_count]
        axes = axes[:, leading] / np.sqrt(variances[leading].sum())
        return cls(to_float32(landmarks), PCAProjection(*to_float32((centre, axes))))

    @jax.jit
    def transform(self, x: Rows) -> Float[Array, "rows components"]:
        """Return the kernel components of the rows of `x`."""
        return self.projection.transform(_compute_rbf(x, self.landmarks))


@jax.jit
def _compute_rbf(u: Rows, v: Float[Array, "landmarks columns"]) -> Float[Array, "rows landmarks"]:
    """Return the RBF kernel of length scale 1. The factor cancels the layer's `1 / √fan_in`."""
    return Dense("cosine", bias_std=0.0).pairwise(u * u.shape[1] ** 0.5, v * u.shape[1] ** 0.5)
