"""The interface of a likelihood, with defaults that are computed by quadrature.

Both engines condition on Gaussian observations only. A likelihood supplies them as *sites*, given
each row's *cavity*: the posterior of its latent value from all the other rows. Alternating the two
steps is expectation propagation (Rasmussen and Williams, 2006, section 3.6).
"""

import abc
import itertools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float
from numpy.polynomial.hermite_e import hermegauss

from cmde_jax.data import Dataset, Observations
from cmde_jax.posterior import Moments, Normal

NODES, _HERMITE_WEIGHTS = hermegauss(7)
WEIGHTS = _HERMITE_WEIGHTS / np.sqrt(2 * np.pi)
NEWTON_STEP_COUNT = 16  # Each step moves the mode by at most 1.


RowValues = Float[Array, "*batch rows"]
ArrayPair = tuple[np.ndarray, np.ndarray]


class Likelihood(struct.PyTreeNode, abc.ABC):
    """The distribution of an outcome, given the latent function `f` at its row and arm.

    A subclass defines `log_prob`, `mean` and `link`. The other methods have defaults for any
    log-concave likelihood, and a subclass overrides those that have a closed form. `log_prob`,
    `mean`, `with_noise`, `fit_noise` and `compute_sites` are traced by JAX. The others run on the
    host.
    """

    name: ClassVar[str] = "custom"  # The value of `likelihood=` that selects a built-in class.
    is_conjugate: ClassVar[bool] = False  # Whether the sites are the outcomes, for any cavity.
    has_risk_ratio: ClassVar[bool] = False

    @abc.abstractmethod
    def log_prob(self, latent: RowValues, data: Dataset) -> RowValues:
        """Return `log p(data.y | latent)`, up to a constant.

        Args:
            latent: The latent function at each row and its arm.
            data: The rows, with their scaled outcomes.

        Returns:
            The log probability of each row, in the shape of `latent`.
        """

    @abc.abstractmethod
    def mean(self, latent: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """Return `E[y | latent]`: the inverse link function.

        Args:
            latent: Values of the latent function.

        Returns:
            The expected scaled outcomes.
        """

    @abc.abstractmethod
    def link(self, mean: np.ndarray) -> np.ndarray:
        """Invert `mean`, with NumPy.

        Args:
            mean: Expected scaled outcomes. An estimate may lie just outside their range.

        Returns:
            The latent values, which must be finite.
        """

    def initialize_parameters(self, y: np.ndarray) -> "Likelihood":
        """Set the parameters that depend on the outcome's unit, before `compute_scaling`.

        Args:
            y: The outcomes in their own unit.

        Returns:
            The likelihood of the scaled outcomes. The default is unchanged.
        """
        return self

    def compute_scaling(self, y: np.ndarray) -> tuple[float, float]:
        """Return the affine map under which the latent function is of order 1.

        Args:
            y: The outcomes in their own unit.

        Returns:
            The centre and the scale. The other methods receive `(y - centre) / scale`.
        """
        return 0.0, 1.0

    def with_noise(
        self, log_sd: Float[Array, " arms"], slopes: Array | None = None
    ) -> "Likelihood":
        """Set the noise, if the likelihood has a noise scale that the hyperprior fits.

        Args:
            log_sd: The log standard deviation of the noise in each arm.
            slopes: Its slope in each of the leading columns, or None.

        Returns:
            The likelihood with that noise. The default is unchanged.
        """
        return self

    def fit_noise(
        self, data: Dataset, cavity: Normal, weights: Float[Array, " rows"]
    ) -> "Likelihood":
        """Fit the parameters of the noise to the out-of-sample residuals.

        `with_noise` must have set the number of arms. Every call returns the same pytree structure.

        Args:
            data: The rows.
            cavity: The posterior of each row's latent value, given the other rows.
            weights: The weight of each row, which is 0 for padding.

        Returns:
            The fitted likelihood. The default is unchanged.
        """
        return self

    def get_shift_variance(self) -> np.ndarray | float:
        """Return the variance of each arm's latent function that the sites do not account for.

        Returns:
            One variance for each arm, or a scalar for all. The error is shared by all the rows of
            an arm, and independent between arms. The default is 0.
        """
        return 0.0

    def compute_sites(self, data: Dataset, cavity: Normal) -> Observations:
        """Return the Gaussian observations that match the moments of cavity times likelihood.

        The quadrature is centred on the mode of that product, so a sharp likelihood is resolved.

        Args:
            data: The rows.
            cavity: The posterior of each row's latent value, given the other rows.

        Returns:
            The rows, with each site's mean as `y` and its variance as `noise`.
        """
        score = jax.grad(lambda latent: self.log_prob(latent, data).sum())
        curvature = jax.grad(lambda latent: -score(latent).sum())
        variance = cavity.variance + 1e-6

        def update_mode(_: Array, mode: Array) -> Array:
            gradient = variance * score(mode) - (mode - cavity.mean)
            return mode + jnp.clip(gradient / (1 + variance * curvature(mode)), -1, 1)

        mode = jax.lax.fori_loop(0, NEWTON_STEP_COUNT, update_mode, cavity.mean)
        sd = jnp.sqrt(variance / (1 + variance * curvature(mode)))

        def evaluate_node(node: Array, weight: Array) -> tuple[Array, Array]:
            log_ratio = node**2 - (mode - cavity.mean + sd * node) ** 2 / variance
            log_prob = self.log_prob(mode + sd * node, data)
            return jnp.log(weight) + log_prob + log_ratio / 2, score(mode + sd * node)

        nodes, weights = jnp.asarray(np.stack([NODES, WEIGHTS]), mode.dtype)
        log_weights, scores = jax.vmap(evaluate_node)(nodes, weights)
        pairs = jnp.stack(jnp.broadcast_arrays(sd[None] * nodes[:, None], scores), axis=-1)
        moments = Moments.from_samples(pairs, jax.nn.softmax(log_weights, axis=0))
        # The site's score is the regression line of the likelihood's score on the latent value.
        noise = -moments.covariance[:, 0, 0] / moments.covariance[:, 0, 1]
        y = mode + moments.mean[:, 0] + moments.mean[:, 1] * noise
        return Observations(data.x, data.t, y, noise)

    def invert_link(self, latent: np.ndarray) -> np.ndarray:
        """Evaluate `mean` on the host.

        Args:
            latent: Values of the latent function.

        Returns:
            The expected scaled outcomes, in float64.
        """
        with jax.enable_x64(True):
            return np.asarray(self.mean(jnp.asarray(latent, float)))

    def compute_expectation(self, mean: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        """Return `E[y]` for a normal latent value.

        Args:
            mean: The mean of the latent value.
            variance: Its variance.

        Returns:
            The expected scaled outcomes.
        """
        values = [self.invert_link(mean + np.sqrt(variance) * node) for node in NODES]
        return np.tensordot(WEIGHTS, values, 1)

    def compute_slope(self, mean: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
        """Differentiate `compute_expectation` with respect to `mean`.

        Args:
            mean: The mean of the latent value.
            variance: Its variance.

        Returns:
            The derivatives.
        """
        lower, upper = (self.compute_expectation(mean + step, variance) for step in (-1e-3, 1e-3))
        return (upper - lower) / 2e-3

    def compute_marginal_map(self, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """Express normal noise on the latent scale as an affine map of the latent value.

        The default is exact for the identity and log links.

        Args:
            variance: The variance of the noise `ε`.

        Returns:
            `a` and `b` such that `E[mean(f + ε)] = mean(f / a + b)`.
        """
        return np.ones_like(variance), self.link(self.compute_expectation(0 * variance, variance))

    def compute_working_response(self, residuals: np.ndarray, means: np.ndarray) -> ArrayPair:
        """Linearise the likelihood, as iteratively reweighted least squares does.

        Args:
            residuals: Each outcome minus its entry of `means`.
            means: The out-of-sample expected outcomes.

        Returns:
            The residuals on the latent scale, and their precisions. The default assumes a canonical
            link.
        """
        slopes = self.compute_slope(self.link(means), 0.0)
        return residuals / slopes, slopes

    def estimate_noise(
        self, residuals: np.ndarray, means: np.ndarray, t: np.ndarray | None = None
    ) -> np.ndarray:
        """Estimate each row's outcome variance, for the sandwich variance of an average.

        Args:
            residuals: Each outcome minus its entry of `means`.
            means: The out-of-sample expected outcomes.
            t: The index of each row's arm, or None if there is one arm.

        Returns:
            The variances. The default is the squared residuals.
        """
        return residuals**2

    def constrain_means(self, means: np.ndarray, sample_means: np.ndarray) -> np.ndarray:
        """Restrict doubly robust means to the values that the outcome's mean can take.

        Args:
            means: The estimate for each arm.
            sample_means: The mean of the observed outcomes in each arm.

        Returns:
            The restricted means.
        """
        return means

    def compute_difference_variance(self, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Return the posterior variance of an effect.

        Args:
            mean: The means of each row's `f₀` and `f₁`, of shape `(row_count, 2)`.
            covariance: Their covariances, of shape `(row_count, 2, 2)`.

        Returns:
            The variance of `mean(f₁) − mean(f₀)` at each row.
        """
        compute_difference = parameterize_difference(self.invert_link, mean, covariance)
        first, second = np.zeros((2, len(mean)))
        for (u, p), (v, q) in itertools.product(zip(NODES, WEIGHTS, strict=True), repeat=2):
            difference = compute_difference(u, v)
            first, second = first + p * q * difference, second + p * q * difference**2
        return second - first**2

    def compute_difference_bounds(self, value: Any, margin: Any) -> tuple[Any, Any]:
        """Return the interval of a difference of two scaled means.

        Args:
            value: The difference: a scalar or an array.
            margin: The half-width of its normal interval.

        Returns:
            The lower and the upper bound.
        """
        return value - margin, value + margin

    def compute_mean_bounds(self, value: Any, margin: Any) -> tuple[Any, Any]:
        """Return the interval of one arm's scaled mean.

        Args:
            value: The mean: a scalar or an array.
            margin: The half-width of its normal interval.

        Returns:
            The lower and the upper bound.
        """
        # `value − (1 − value)` is a difference, so its bounds keep a probability within its range.
        lower, upper = self.compute_difference_bounds(2 * value - 1, 2 * margin)
        return (lower + 1) / 2, (upper + 1) / 2

    def compute_ratio(self, mean: np.ndarray, covariance: np.ndarray, radius: float) -> np.ndarray:
        """Return `mean(f₁) / mean(f₀)` with its bounds, if `has_risk_ratio` is true.

        Args:
            mean: The means of each row's `f₀` and `f₁`, of shape `(row_count, 2)`.
            covariance: Their covariances, of shape `(row_count, 2, 2)`.
            radius: The half-width of the interval, in standard deviations.

        Returns:
            The ratios, their lower bounds and their upper bounds, stacked.
        """
        raise NotImplementedError("A likelihood with has_risk_ratio must define compute_ratio.")


def parameterize_difference(
    transform: Callable[[np.ndarray], np.ndarray], mean: np.ndarray, covariance: np.ndarray
) -> Callable[[float, float], np.ndarray]:
    """Return `transform(f₁) − transform(f₀)` as a function of two independent standard normals."""
    sd = np.sqrt(covariance[:, 0, 0])
    loading = covariance[:, 0, 1] / sd
    residual_sd = np.sqrt(np.maximum(covariance[:, 1, 1] - loading**2, 0))
    m0, m1 = mean.T
    return lambda u, v: transform(m1 + loading * u + residual_sd * v) - transform(m0 + sd * u)
