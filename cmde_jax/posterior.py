"""What an engine returns: the mean and the joint uncertainty of the latent function `f(x, t)`."""

import abc
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

# The rows of each of `k` totals, and the weight of each row and arm in it.
TotalInputs = Float[Array, "k rows columns"]
TotalWeights = Float[Array, "k rows arms"]


class Normal(struct.PyTreeNode):
    """Independent Gaussians, one for each row."""

    mean: Float[Array, "*rows"]
    variance: Float[Array, "*rows"]


class Moments(struct.PyTreeNode):
    """The means of `k` quantities, such as the arms at one row, and their covariance."""

    mean: Float[Array, "*rows k"]
    covariance: Float[Array, "*rows k k"]

    @classmethod
    def from_samples(
        cls,
        samples: Float[Array, "samples *rows k"],
        weights: Float[Array, "samples ..."] | None = None,
    ) -> "Moments":
        """Return the moments of `samples`, which count equally or by `weights` that sum to 1."""
        mean = _average(samples, weights)
        deviations = samples - mean[None]
        return cls(mean, _average(deviations[..., :, None] * deviations[..., None, :], weights))

    def contrast(self, weights: Float[Array, "*#rows k"]) -> Normal:
        """Return the distribution of a weighted sum of the quantities.

        Args:
            weights: A weight for each quantity. With two arms, `[-1, 1]` gives the effect.

        Returns:
            The mean and the variance of the sum at each row.
        """
        weights = jnp.broadcast_to(weights, self.mean.shape)
        outer = weights[..., :, None] * weights[..., None, :]
        variance = jnp.sum(outer * self.covariance, axis=(-2, -1))
        return Normal(jnp.sum(weights * self.mean, axis=-1), jnp.maximum(variance, 0))


class Posterior(struct.PyTreeNode, abc.ABC):
    """The interface that effects, intervals and averages are written against."""

    @abc.abstractmethod
    def moments(self, x: Float[Array, "rows columns"]) -> Moments:
        """Return the mean of each arm, and the covariance between the arms, at each row of `x`."""

    @abc.abstractmethod
    def totals(self, x: TotalInputs, weights: TotalWeights) -> Moments:
        """Return the joint moments of `k` sums `Σ weights · f(x)`, each over rows and arms."""

    def map_components(self, compute_moments: Callable[["Posterior"], Moments]) -> Moments:
        """Apply `compute_moments` to each component of the posterior, and combine the results.

        The components of a mixture have one structure, so they share compiled code.
        """
        return compute_moments(self)

    def subsample_components(self, draw_count: int) -> "Posterior":
        """Return a faster approximation that keeps the first `draw_count` hyperparameter draws."""
        return self


class Sampled(Posterior):
    """A posterior that is represented by equally likely samples of the function."""

    @abc.abstractmethod
    def samples(self, x: Float[Array, "rows columns"]) -> Float[Array, "samples rows arms"]:
        """Return each sample of the function, at each row of `x` and under each arm."""

    @jax.jit
    def moments(self, x: Float[Array, "rows columns"]) -> Moments:
        return Moments.from_samples(self.samples(x))

    @jax.jit
    def totals(self, x: TotalInputs, weights: TotalWeights) -> Moments:
        def compute_total(rows: tuple[Array, Array]) -> Array:
            return jnp.sum(self.samples(rows[0]) * rows[1][None], axis=(1, 2))

        return Moments.from_samples(jax.lax.map(compute_total, (x, weights)).T)


class Composite(Posterior):
    """A posterior whose `map_components` combines the moments of its `components`."""

    components: tuple[Posterior, ...]

    def moments(self, x: Float[Array, "rows columns"]) -> Moments:
        return self.map_components(lambda component: component.moments(x))

    def totals(self, x: TotalInputs, weights: TotalWeights) -> Moments:
        return self.map_components(lambda component: component.totals(x, weights))

    def subsample_components(self, draw_count: int) -> Posterior:
        components = tuple(c.subsample_components(draw_count) for c in self.components)
        return self.replace(components=components)


class Mixture(Composite):
    """A mixture with these `weights`, or of equally likely draws of the hyperparameters."""

    weights: Float[Array, " components"] | None = None

    def map_components(self, compute_moments: Callable[[Posterior], Moments]) -> Moments:
        return _mix_list([c.map_components(compute_moments) for c in self.components], self.weights)

    def subsample_components(self, draw_count: int) -> Posterior:
        if self.weights is None:
            return self.replace(components=self.components[:draw_count])
        return super().subsample_components(draw_count)


class Sum(Composite):
    """The sum of independent posteriors, with factors on each one's mean and on its covariance."""

    mean_factors: tuple[float, ...] = struct.field(pytree_node=False)
    covariance_factors: tuple[float, ...] = struct.field(pytree_node=False)

    def map_components(self, compute_moments: Callable[[Posterior], Moments]) -> Moments:
        terms = [component.map_components(compute_moments) for component in self.components]
        return _add_scaled(terms, self.mean_factors, self.covariance_factors)


class Wrapped(Posterior):
    """A posterior that applies one affine map to every component of `base`."""

    base: Posterior

    def map_components(self, compute_moments: Callable[[Posterior], Moments]) -> Moments:
        return self.base.map_components(lambda base: compute_moments(self.replace(base=base)))

    def subsample_components(self, draw_count: int) -> Posterior:
        return self.replace(base=self.base.subsample_components(draw_count))


class Reindexed(Wrapped):
    """A posterior with its input columns and its arms selected by index.

    Attributes:
        base: The wrapped posterior.
        columns: The indices of the columns that `base` reads, or None for all.
        arms: For each arm, its index in `base`, or None for the same order.
    """

    columns: tuple[int, ...] | None = struct.field(pytree_node=False, default=None)
    arms: Int[Array, " arms"] | None = None

    def moments(self, x: Float[Array, "rows columns"]) -> Moments:
        moments = self.base.moments(self._select_columns(x))
        return moments if self.arms is None else _select_arms(moments, self.arms)

    def totals(self, x: TotalInputs, weights: TotalWeights) -> Moments:
        weights = weights if self.arms is None else _scatter_arms(weights, self.arms)
        return self.base.totals(self._select_columns(x), weights)

    def _select_columns(self, x: Float[Array, "*rows columns"]) -> Float[Array, "*rows _"]:
        return x if self.columns is None else x[..., self.columns]


@jax.jit
def compute_means(posterior: Posterior, x: Float[Array, "rows columns"]) -> Moments:
    """Return the moments at `x` with a covariance of zero, which is much faster to compute."""
    moments = posterior.moments(x)
    return moments.replace(covariance=jnp.zeros_like(moments.covariance))


def mix_moments(components: Moments, weights: Float[Array, " components"] | None = None) -> Moments:
    """Return the moments of a mixture over the first axis, by the law of total covariance."""
    between = Moments.from_samples(components.mean, weights)
    return Moments(between.mean, between.covariance + _average(components.covariance, weights))


@jax.jit
def _mix_list(components: list[Moments], weights: Float[Array, " components"] | None) -> Moments:
    return mix_moments(jax.tree.map(lambda *leaves: jnp.stack(leaves), *components), weights)


@jax.jit
def _add_scaled(terms: list[Moments], mean_factors: tuple, covariance_factors: tuple) -> Moments:
    means = map(jnp.multiply, mean_factors, [term.mean for term in terms])
    covariances = map(jnp.multiply, covariance_factors, [term.covariance for term in terms])
    return Moments(functools.reduce(jnp.add, means), functools.reduce(jnp.add, covariances))


@jax.jit
def _select_arms(moments: Moments, arms: Int[Array, " arms"]) -> Moments:
    return Moments(moments.mean[:, arms], moments.covariance[:, arms][..., arms])


@jax.jit
def _scatter_arms(weights: Array, arms: Int[Array, " arms"]) -> Array:
    return weights[..., jnp.argsort(arms)]


def _average(values: Array, weights: Array | None) -> Array:
    if weights is None:
        return values.mean(axis=0)
    return jnp.sum(values * jnp.expand_dims(weights, range(weights.ndim, values.ndim)), axis=0)
