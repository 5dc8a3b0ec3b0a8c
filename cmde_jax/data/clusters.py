"""Random effects of clusters, which correlate the errors of `Observations`."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from cmde_jax.data.intraclass import estimate_correlations

ArmIndices = Int[Array, " rows"]


class Clusters(struct.PyTreeNode):
    """The correlation matrix `R` of the errors, so that `cov(εᵢ, εⱼ) = √(noiseᵢ noiseⱼ) Rᵢⱼ`.

    A cell is the rows of one cluster that received one arm. Off the diagonal, `Rᵢⱼ` is
    `ρ_cluster · 1[same cluster] + ρ_cell · 1[same cell]`. Thus `noise` remains each row's marginal
    variance, and the latent function excludes the random effects.

    `correlations` has no row axis, so do not pass this pytree to `take` or `pad_rows`.

    Attributes:
        indices: The cluster of each row. A row whose index is outside `range(count)` is
            independent of all others. Padded and omitted rows need such an index: see `mask`.
        correlations: `ρ_cluster` and `ρ_cell`, which are non-negative with a sum below 1.
        count: An upper bound on the number of clusters. Each value compiles its own program.

    Examples:
        >>> clusters = Clusters(jnp.array([0, 0, 0, 1]), jnp.array([0.25, 0.5]), count=2)
        >>> clusters.compute_off_diagonal(jnp.array([0, 0, 1, 0]))[0].tolist()
        [0.0, 0.75, 0.25, 0.0]
    """

    indices: Int[Array, " rows"]
    correlations: Float[Array, "2"]
    count: int = struct.field(pytree_node=False)

    @property
    def is_member(self) -> Bool[Array, " rows"]:
        """Whether each row belongs to a cluster."""
        return (self.indices >= 0) & (self.indices < self.count)

    def mask(self, is_included: Bool[Array, " rows"]) -> "Clusters":
        """Remove rows from their clusters.

        Args:
            is_included: False at each row to remove, such as a row of effectively infinite noise.

        Returns:
            A copy in which the removed rows have the index `count`.
        """
        return self.replace(indices=jnp.where(is_included, self.indices, self.count))

    def fit_correlations(
        self, standardised_residuals: Float[Array, " rows"], t: ArmIndices, arm_count: int
    ) -> Float[Array, "2"]:
        """Estimate `ρ_cluster` and `ρ_cell` by their posterior mean, ignoring the current values.

        The residuals' common scale and their mean in each arm are integrated out. If the arm is
        constant within clusters, only the sum is identified, and it is split equally.

        Args:
            standardised_residuals: Each row's `(y − f) / √noise`. Rows in no cluster are ignored.
            t: The arm of each row.
            arm_count: The number of arms, which must be static under `jit`.

        Returns:
            A value for `correlations`: two positive numbers whose sum is at most 0.98.
        """
        cells = self.compute_cell_indices(t, arm_count)
        return estimate_correlations(standardised_residuals, cells, self.count, arm_count)

    def compute_cell_indices(self, t: ArmIndices, arm_count: int) -> Int[Array, " rows"]:
        """Return `indices · arm_count + t`, or `count · arm_count` for a row in no cluster."""
        self._validate_shapes(t)
        return jnp.where(self.is_member, self.indices * arm_count + t, self.count * arm_count)

    def compute_off_diagonal(self, t: ArmIndices) -> Float[Array, "rows rows"]:
        """Return the dense matrix `R − I` for rows with the arms `t`."""
        self._validate_shapes(t)
        is_peer = (self.indices[:, None] == self.indices[None]) & ~jnp.eye(len(t), dtype=bool)
        correlation = self.correlations[0] + self.correlations[1] * (t[:, None] == t[None])
        return jnp.where(is_peer & self.is_member[:, None], correlation, 0)

    def compute_whitening_offsets(
        self, cell_sums: Float[Array, "cells features"], t: ArmIndices
    ) -> Float[Array, "cells features"]:
        """Return the offsets that decorrelate vectors `mᵢ`, given their sum over each cell.

        The map `W` from `mᵢ` to `(mᵢ − offsets[cellᵢ]) / √(1 − ρ_cluster − ρ_cell)` satisfies
        `WᵀW = R⁻¹`. It removes the effects of the cells first, and then those of the clusters.
        """
        arm_count, dtype = len(cell_sums) // self.count, cell_sums.dtype
        cells = self.compute_cell_indices(t, arm_count)
        sizes = jax.ops.segment_sum(jnp.ones(len(t), dtype), cells, len(cell_sums))
        sizes = sizes.reshape(self.count, arm_count, 1)
        sums = cell_sums.reshape(self.count, arm_count, -1)
        correlations = self.correlations.astype(dtype)
        cluster_ratio, cell_ratio = correlations / (1 - correlations.sum())
        # These are the square roots of the design effects of each cell and of each cluster.
        cell_root = jnp.sqrt(1 + cell_ratio * sizes)
        cluster_root = jnp.sqrt(1 + cluster_ratio * (sizes / cell_root**2).sum(1, keepdims=True))
        cluster_sums = jnp.sum(sums / cell_root**2, axis=1, keepdims=True)
        offsets = cell_ratio / (cell_root * (1 + cell_root)) * sums
        offsets += cluster_ratio / (cluster_root * (1 + cluster_root) * cell_root) * cluster_sums
        return offsets.reshape(cell_sums.shape)

    def _validate_shapes(self, t: ArmIndices) -> None:
        if self.indices.shape != t.shape or self.correlations.shape != (2,) or self.count < 1:
            raise ValueError(
                f"Expected indices of shape {t.shape}, correlations of shape (2,) and count >= 1, "
                f"but got {self.indices.shape}, {self.correlations.shape} and {self.count}."
            )
