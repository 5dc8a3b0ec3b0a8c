"""Exact inference in the coregionalized Gaussian process, the infinite-width limit of the ensemble.

`K` is the covariance of the observations: the prior covariance plus that of the errors.
"""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float

from cmde_jax.data.clusters import Clusters
from cmde_jax.data.dataset import Observations, Rows, validate_shapes
from cmde_jax.posterior import Moments, Normal, Posterior
from cmde_jax.prior.coregionalization import ArmWeights, Embedding, Prior
from cmde_jax.prior.tiling import compute_tiled_kernel

SquareMatrix = Float[Array, "rows rows"]

JITTER = 50  # The relative increase of the prior variance, in units of machine epsilon.


class ExactPosterior(Posterior):
    """The posterior Gaussian process that `condition` returns.

    Attributes:
        prior: The prior.
        observed: The observations, whose covariance is `K`.
        upper: The upper Cholesky factor `U`, with `K = UᵀU`.
        coefficients: The vector `K⁻¹y`.
        clusters: The correlations of the errors, or None if they are independent.
    """

    prior: Prior
    observed: Observations
    upper: Float[Array, "observations observations"]
    coefficients: Float[Array, " observations"]
    clusters: Clusters | None = None

    @jax.jit
    def moments(self, x: Rows) -> Moments:
        """Compute the posterior at each row.

        Args:
            x: The covariates.

        Returns:
            The mean of each arm, and the covariance between the arms, at each row.
        """

        def compute_for_arm(one_hot: Float[Array, " arms"]) -> Float[Array, "rows observations"]:
            return self._compute_cross(x, jnp.broadcast_to(one_hot, (len(x), len(one_hot))))

        cross = jax.vmap(compute_for_arm, out_axes=1)(jnp.eye(self.prior.arms, dtype=x.dtype))
        return self._condition_moments(self.prior.variance(x), cross)

    @jax.jit
    def totals(
        self, x: Float[Array, "k rows columns"], weights: Float[Array, "k rows arms"]
    ) -> Moments:
        """Compute the joint posterior of `k` weighted sums over rows and arms.

        Args:
            x: The rows of each sum.
            weights: The weight of each row and arm in each sum.

        Returns:
            The means of the sums `Σ weights[i] · f(x[i])`, and their covariance matrix.
        """

        def compute_covariances(left: tuple[Array, Array]) -> tuple[Array, Array]:
            def sum_covariance(right: tuple[Array, Array]) -> Array:
                return self.prior.covariance(*left, *right).sum()

            return jax.lax.map(sum_covariance, (x, weights)), self._compute_cross(*left).sum(axis=0)

        return self._condition_moments(*jax.lax.map(compute_covariances, (x, weights)))

    @jax.jit
    def cavity(self) -> Normal:
        """Compute the leave-one-out posterior of each observation.

        With clusters it is approximate: the posterior divided by the row's own likelihood
        `N(y, noise)`. At a row of effectively infinite noise, that is the posterior itself.

        Returns:
            The distribution of each observed row's latent value, given all other rows.
        """
        if self.clusters is not None:
            return self._approximate_cavity()
        identity = jnp.eye(len(self.upper), dtype=self.upper.dtype)
        precision_diagonal = jnp.sum(solve_triangular(self.upper, identity) ** 2, axis=1)
        return compute_cavity(self.observed, self.coefficients, precision_diagonal)

    def _approximate_cavity(self) -> Normal:
        rows = self.observed
        kernel = self._compute_cross(
            rows.x, jax.nn.one_hot(rows.t, self.prior.arms, dtype=rows.x.dtype)
        )
        moments = self._condition_moments(jnp.diag(kernel)[:, None, None], kernel[:, None])
        mean, variance = moments.mean[:, 0], jnp.maximum(moments.covariance[:, 0, 0], 0)
        complement = jnp.maximum(1 - variance / rows.noise, jnp.finfo(kernel.dtype).eps)
        return Normal(rows.y - (rows.y - mean) / complement, variance / complement)

    def _compute_cross(self, x: Rows, weights: ArmWeights) -> Float[Array, "rows observations"]:
        """Return the prior cross-covariance of `weights · f(x)` with the observations."""
        left = self.prior.embed(x, weights)
        right = embed_observations(self.prior, self.observed)
        return compute_tiled_kernel(self.prior.pairwise, left, right)

    def _condition_moments(
        self, covariance: Float[Array, "*rows k k"], cross: Float[Array, "*rows k observations"]
    ) -> Moments:
        """Return the mean `cross K⁻¹y` and the covariance `covariance − cross K⁻¹ crossᵀ`."""
        flat = cross.reshape(-1, cross.shape[-1])
        whitened = solve_triangular(self.upper.T, flat.T, lower=True).T.reshape(cross.shape)
        explained = jnp.einsum("...an,...bn->...ab", whitened, whitened, precision="highest")
        mean = jnp.dot(cross, self.coefficients, precision="highest")
        return Moments(mean, covariance - explained)


@jax.jit
def condition(
    prior: Prior, observed: Observations, clusters: Clusters | None = None
) -> ExactPosterior:
    """Condition a prior on Gaussian observations, in `O(n³)` time and `O(n²)` memory.

    The computation uses the dtype of its inputs. Use float64 when the noise is small relative to
    the signal.

    Args:
        prior: The prior over the latent function.
        observed: The `n` observations and their noise variances.
        clusters: The correlations of their errors, or None if those are independent.

    Returns:
        The posterior Gaussian process.

    Examples:
        With a prior variance of 1 and a noise variance of 1, the mean is half the outcome.

        >>> from cmde_jax.data import Dataset
        >>> from cmde_jax.prior import Dense, icm
        >>> prior = icm(Dense(depth=0, bias_std=0.0), jnp.eye(1))
        >>> data = Dataset(x=jnp.ones((1, 1)), t=jnp.zeros(1, int), y=jnp.array([3.0]))
        >>> round(condition(prior, data.with_noise(1.0)).moments(data.x).mean.item(), 3)
        1.5
    """
    embedding = embed_observations(prior, observed)
    covariance = compute_tiled_kernel(prior.pairwise, embedding, embedding)
    if clusters is not None:
        std = jnp.sqrt(observed.noise)
        covariance += jnp.outer(std, std) * clusters.compute_off_diagonal(observed.t)
    lower = compute_cholesky(covariance, observed.noise)
    return ExactPosterior(prior, observed, lower.T, cho_solve((lower, True), observed.y), clusters)


def embed_observations(prior: Prior, observed: Observations) -> Embedding:
    """Return `prior.embed` of each row of `observed`, at the arm that the row received."""
    validate_shapes(observed)
    return prior.embed(observed.x, jax.nn.one_hot(observed.t, prior.arms, dtype=observed.x.dtype))


def compute_cholesky(kernel: SquareMatrix, noise: Float[Array, " rows"]) -> SquareMatrix:
    """Return the lower Cholesky factor of `kernel + diag(noise)`, with jitter against rounding."""
    jitter = JITTER * jnp.finfo(kernel.dtype).eps
    is_diagonal = jnp.eye(len(kernel), dtype=bool)
    covariance = jnp.where(is_diagonal, (1 + jitter) * kernel + noise[:, None], kernel)
    # The transpose of the symmetric matrix is already in LAPACK's column-major order.
    return jnp.linalg.cholesky(covariance.T, symmetrize_input=False)


def invert_from_cholesky(lower: SquareMatrix) -> SquareMatrix:
    """Return the inverse of `lower @ lower.T`.

    The trailing diagonal block of the inverse needs only the same block of `lower`, and the block
    above it follows by symmetry.
    """
    size, half = len(lower), len(lower) // 2
    top = cho_solve((lower, True), jnp.eye(size, half, dtype=lower.dtype)).T
    corner = cho_solve((lower[half:, half:], True), jnp.eye(size - half, dtype=lower.dtype)).T
    return jnp.vstack([top, jnp.hstack([top[:, half:].T, corner])])


def compute_cavity(
    observed: Observations, coefficients: Float[Array, " rows"], precision: Float[Array, " rows"]
) -> Normal:
    """Return leave-one-out posteriors from `coefficients = K⁻¹y` and `precision = diag(K⁻¹)`."""
    variance = jnp.maximum(1 / precision - observed.noise, 0)
    return Normal(observed.y - coefficients / precision, variance)
