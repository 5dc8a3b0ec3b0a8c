"""Terms that are added to an engine's posterior, so that it is the distribution reported."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cmde_jax.posterior import Moments, Posterior, Sampled, TotalInputs, TotalWeights, Wrapped


class VarianceFloor(Wrapped):
    """`base`, plus a variance for undetected heterogeneity. Only formats 1 to 3 hold one.

    The last columns of `x` hold an extrapolation factor `e` for each arm, which `base` does not
    read. A row's variance grows by `floor · (1 + e)`. Such heterogeneity averages out in a total.
    """

    floor: Float[Array, " arms"]

    def moments(self, x: Float[Array, "rows columns"]) -> Moments:
        moments = self.base.moments(x[:, : -len(self.floor)])
        return moments.replace(covariance=_add_diagonal(moments.covariance, self.floor, x))

    def totals(self, x: TotalInputs, weights: TotalWeights) -> Moments:
        return self.base.totals(x[..., : -len(self.floor)], weights)


class ArmOffsets(Posterior):
    """An independent normal constant of mean zero in each arm, with these `variances`."""

    variances: Float[Array, " arms"]

    @jax.jit
    def moments(self, x: Float[Array, "rows columns"]) -> Moments:
        covariance = jnp.tile(jnp.diag(self.variances)[None], (len(x), 1, 1))
        return Moments(0 * covariance[..., 0], covariance)

    @jax.jit
    def totals(self, x: TotalInputs, weights: TotalWeights) -> Moments:
        sums = weights.sum(axis=1)
        covariance = jnp.einsum("ka,a,la->kl", sums, self.variances, sums, precision="highest")
        return Moments(jnp.zeros(len(x), x.dtype), covariance)


class LinearTrend(Sampled):
    """A fixed linear function of the leading columns of `x`, with one arm and no variance."""

    intercept: Float[Array, ""]
    slopes: Float[Array, " leading"]

    def samples(self, x: Float[Array, "rows columns"]) -> Float[Array, "1 rows 1"]:
        trend = jnp.dot(x[:, : len(self.slopes)], self.slopes, precision="highest")
        return (self.intercept + trend)[None, :, None]


class UnseenEffects(Posterior):
    """A standard normal effect for each positive identifier in the last column, with one arm."""

    def moments(self, x: Float[Array, "rows columns"]) -> Moments:
        variance = (x[:, -1:] > 0).astype(x.dtype)
        return Moments(0 * variance, variance[..., None])

    @jax.jit
    def totals(self, x: TotalInputs, weights: TotalWeights) -> Moments:
        identifiers, weights = x[..., -1], weights[..., 0] * (x[..., -1] > 0)
        is_shared = identifiers[:, :, None, None] == identifiers[None, None]
        covariance = jnp.einsum("ar,arbs,bs->ab", weights, is_shared, weights, precision="highest")
        return Moments(jnp.zeros(len(x), x.dtype), covariance)


@jax.jit
def _add_diagonal(covariance: Array, floor: Float[Array, " arms"], x: Array) -> Array:
    return covariance + jax.vmap(jnp.diag)(floor[None] * (1 + x[:, -len(floor) :]))
