"""The features that all chains share in one round, and the passes over the rows that use them.

The learned projection `g(x · w, t)` is linearised at the last round's mean, as in Gauss-Newton:
`g(x · w₀, t) + g′(x · w₀, t) x · (w − w₀)`. Each entry of `w` is then the weight of a unit on
`Side.DIRECTION`, whose loading is `g′`, so the chains select its columns like any other units.
"""

import functools
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from cmde_jax._utils.types import Leaf
from cmde_jax.data import Clusters, Observations
from cmde_jax.ensemble import gram
from cmde_jax.ensemble.objectives import Batch
from cmde_jax.models.arms import WideTerm
from cmde_jax.models.unit_prior import Side
from cmde_jax.prior.activations import ACTIVATIONS
from cmde_jax.prior.units import Factors, Units

ACTIVATION_NAMES = (None, "cosine", "gelu")
NORM_PRECISION = 1000.0  # That of the constraint that the projection keeps its variance.

Rows = Float[Array, "rows columns"]
Arms = Int[Array, " rows"]
RowValues = Float[Array, " rows"]
Features = Float[Array, "features rows"]

_multiply = functools.partial(jnp.matmul, precision="highest")


class WideFeatures(NamedTuple):
    """The hidden units of all wide terms, as one layer.

    Attributes:
        weights: Each feature's weights on the columns.
        biases: Its bias.
        activations: The index of its activation in `ACTIVATION_NAMES`.
        loadings: Its loading on each arm.
        amplitudes: The index of its amplitude among those of all terms.
    """

    weights: Float[Leaf, "features columns"]
    biases: Float[Leaf, " features"]
    activations: Int[Leaf, " features"]
    loadings: Float[Leaf, "features arms"]
    amplitudes: Int[Leaf, " features"]

    @classmethod
    def sample(cls, terms: list[WideTerm], generators: list[np.random.Generator]) -> Self:
        """Return the features of each term's networks, whose hidden layers its generator draws."""
        parts, first = [], 0
        for term, rng in zip(terms, generators, strict=True):
            inputs = term.directions.T / term.directions.shape[1] ** 0.5
            for network, loadings in enumerate(term.mixing.T):
                weights, biases = inputs, np.full(len(inputs), term.bias)
                if term.activation is not None:
                    weights = rng.standard_normal((term.width, len(inputs))) @ inputs
                    biases = term.bias * rng.standard_normal(term.width)
                ones = np.ones(len(biases), int)
                activations = ACTIVATION_NAMES.index(term.activation) * ones
                amplitudes = (first + network % term.amplitude_count) * ones
                loadings = np.outer(ones, loadings) / term.width**0.5
                parts.append((weights, biases, activations, loadings, amplitudes))
            first += term.amplitude_count
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def activate(self, z: Features) -> Features:
        """Apply each feature's activation to its row of `z`."""
        values = z
        for index, name in enumerate(ACTIVATION_NAMES):
            if name is not None:
                is_selected = self.activations[:, None] == index
                values = jnp.where(is_selected, ACTIVATIONS[name].function(z), values)
        return values


class Basis(struct.PyTreeNode):
    """The dictionary's units, and then the wide features.

    Attributes:
        units: The dictionary.
        sides: The side of each unit.
        patterns: The loading of each side on each arm.
        wide: The wide features.
        direction: The vector `w₀`.
        link_weights: Each wide feature's weight in `g`, times its weight on `x · w₀`.
        linear_slope: A linear term of `g`, which stands in for the rest in the first round.
    """

    units: Units
    sides: Int[Leaf, " units"]
    patterns: Float[Leaf, "sides arms"]
    wide: WideFeatures
    direction: Float[Leaf, " columns"]
    link_weights: Float[Leaf, " features"]
    linear_slope: Float[Leaf, ""]

    def evaluate_wide(self, x: Rows, t: Arms) -> tuple[Features, Float[Array, "sides rows"]]:
        """Return the wide features, and the factor that each side applies to its units."""
        z = _multiply(self.wide.weights, x.T) + self.wide.biases[:, None]
        arms = jax.nn.one_hot(t, self.patterns.shape[1], dtype=x.dtype, axis=0)
        loadings = _multiply(self.wide.loadings, arms)
        features, derivatives = jax.jvp(self.wide.activate, (z,), (jnp.ones_like(z),))
        slopes = self.linear_slope + _multiply(self.link_weights, derivatives * loadings)
        return features * loadings, _multiply(self.patterns, arms).at[Side.DIRECTION].set(slopes)

    def evaluate(self, x: Rows, t: Arms) -> tuple[Features, RowValues]:
        """Return all features `Φ` and the offset, with which `f = weights · Φ − offset`."""
        wide, loadings = self.evaluate_wide(x, t)
        features = jnp.vstack([self.units.evaluate(x) * loadings[self.sides], wide])
        return features, loadings[Side.DIRECTION] * _multiply(x, self.direction)


@jax.jit
def standardize_units(
    factors: Factors, sides: Int[Array, " units"], x: Rows, variance_offset: Array
) -> Units:
    """Return the units, centred and scaled on the rows `x`. A direction's are only scaled."""
    values = factors.multiply(x)
    scales = (sides != Side.EMPTY) * jax.lax.rsqrt(values.var(axis=1) + variance_offset)
    return Units(factors, (sides != Side.DIRECTION) * values.mean(axis=1), scales)


@jax.jit
def compute_gram(
    basis: Basis, sites: Observations, clusters: Clusters | None, constraint: Array, jitter: float
) -> Float[Array, "features features"]:
    """Return the Gram matrix of the features and of the outcome, which is the last.

    `constraint` is a pseudo-observation that fixes the scale of the projection. Without it, `w`
    would shrink to zero, and `g` would use `x · w₀` at no cost in prior probability. The diagonal
    grows by `jitter` times float32's epsilon, to exceed the products' rounding errors.
    """

    def compute_columns(batch: Batch) -> Array:
        features, offset = basis.evaluate(batch.rows.x, batch.rows.t)
        return jnp.vstack([features, batch.rows.y + offset], dtype=features.dtype)

    matrix = gram.compute_gram(compute_columns, sites, basis.patterns.shape[1], clusters)
    matrix += jnp.diag(jitter * jnp.finfo(jnp.float32).eps * jnp.diag(matrix))
    return matrix + NORM_PRECISION * jnp.outer(constraint, constraint)


@jax.jit
def predict_rows(
    basis: Basis, sites: Observations, means: Array, errors: Array
) -> tuple[Float[Array, "rows means"], RowValues]:
    """Return the function at each row for each of `means`, and the mean square of the `errors`."""

    def predict_batch(batch: Batch) -> tuple[Array, Array]:
        features, offset = basis.evaluate(batch.rows.x, batch.rows.t)
        values = _multiply(jnp.vstack([means, errors]), features)
        return values[: len(means)].T - offset[:, None], jnp.mean(values[len(means) :] ** 2, axis=0)

    return gram.map_batches(predict_batch, sites)
