"""Score tests of new units, on the residuals of the chains.

A *parent* is a product of factors with one position left open. Histograms of its residuals over
each column's bins give the score of every atom in that position.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from cmde_jax._utils.types import Leaf
from cmde_jax.data import Observations, take
from cmde_jax.ensemble.gram import sum_batches
from cmde_jax.ensemble.objectives import Batch
from cmde_jax.inference.sampler.basis import Basis
from cmde_jax.inference.sampler.dictionary import Candidates
from cmde_jax.models.atoms import BIN_COUNT, Atoms
from cmde_jax.prior.units import Shape, Units

# The tests only propose units, which the chains then weigh on all the rows.
MAX_ROW_COUNT = 2**17


class Parents(NamedTuple):
    """What one round tests.

    Attributes:
        candidates: The factors, with a constant in the open position, and the side.
        positions: The open position.
        chains: The chain whose residuals are tested.
        is_linear: Whether the open position takes only a line.
        is_extended: Whether the chain holds the parent itself, so that tests are orthogonal to it.
        removed: The unit that the proposal would replace, scaled by its weight, or else by 0.
        removed_sides: Its side.
        pair_columns: Columns whose product with every column is tested too. Two columns can
            interact although neither has an effect alone, and so has no parent.
        pair_sides: The sides on which those products are tested.
    """

    candidates: Candidates
    positions: Int[Leaf, " parents"]
    chains: Int[Leaf, " parents"]
    is_linear: Bool[Leaf, " parents"]
    is_extended: Bool[Leaf, " parents"]
    removed: Units
    removed_sides: Int[Leaf, " parents"]
    pair_columns: Int[Leaf, " pair_columns"]
    pair_sides: Int[Leaf, " pair_sides"]


class Statistics(NamedTuple):
    """Sums over the rows, weighted by their precisions.

    Attributes:
        histograms: For each column, bin and parent `p`, those of `p · residual`, `p²` and
            `p · reference`. A test is orthogonal to the reference.
        references: Those of `reference · residual` and `reference²`.
        pairs: Those of the scores of the products of two columns, and of their squares.
    """

    histograms: Float[Array, "columns bins _"]
    references: Float[Array, "2 parents"]
    pairs: Float[Array, "2 pair_sides pair_columns columns"]


@jax.jit
def compute_statistics(
    parents: Parents,
    basis: Basis,
    sites: Observations,
    fitted: Float[Array, "rows chains"],
    edges: Float[Array, "columns edges"],
    used_column_count: Int[Array, ""],
) -> Statistics:
    """Return the sums over the leading rows, given each chain's `fitted` values."""

    def sum_batch(batch: Batch) -> Statistics:
        x = batch.rows.x
        sides = basis.evaluate_wide(x, batch.rows.t)[1].T
        precisions = jnp.where(batch.positions < batch.total, 1 / batch.rows.noise, 0)
        precisions = precisions.astype(x.dtype)[:, None]
        errors = batch.rows.y[:, None].astype(x.dtype) - fitted[batch.positions]

        loadings = sides[:, parents.candidates.sides]
        values = parents.candidates.factors.multiply(x).T * loadings
        residuals = errors[:, parents.chains] + parents.removed(x) * sides[:, parents.removed_sides]
        references = jnp.where(parents.is_extended[None], values, loadings)
        terms = jnp.hstack([precisions * values * v for v in (residuals, values, references)])

        def add_histogram(column: Array, histograms: Array) -> Array:
            is_above = x[:, column, None] > edges[column][None]
            bins = jax.nn.one_hot(is_above.sum(axis=1), BIN_COUNT, dtype=x.dtype, axis=0)
            return histograms.at[column].set(bins @ terms)

        zeros = jnp.zeros((len(edges), BIN_COUNT, terms.shape[1]), x.dtype)
        histograms = jax.lax.fori_loop(0, used_column_count, add_histogram, zeros)
        sums = jnp.stack([(precisions * references * v).sum(0) for v in (residuals, references)])
        scores = (precisions * errors[:, :1] * sides[:, parents.pair_sides]).T
        bounded = jnp.tanh(x[:, : len(edges)] / 2)
        left = scores[:, None] * bounded[:, parents.pair_columns].T[None]
        return Statistics(histograms, sums, jnp.stack([left @ bounded, left**2 @ bounded**2]))

    return sum_batches(sum_batch, take(sites, slice(MAX_ROW_COUNT)))


@jax.jit
def select_atoms(
    statistics: Statistics,
    atoms: Atoms,
    log_weights: Float[Array, "columns atoms"],
    is_linear: Bool[Array, " parents"],
) -> tuple[Float[Array, "columns parents"], Int[Array, "columns parents"]]:
    """Return the best atom's log Bayes factor plus its entry of `log_weights`, and its index."""
    reference_scores, reference_squares = statistics.references[:, None]

    def score_column(column: Array) -> tuple[Array, Array]:
        factors, histogram = take((atoms.factors, statistics.histograms), column)
        table = jax.vmap(factors.apply, out_axes=1)(atoms.centres[column][:, None])
        scores, squares, crosses = jnp.split(histogram, 3, axis=1)
        scores, squares, crosses = table @ scores, table**2 @ squares, table @ crosses
        slopes = crosses / (reference_squares + 1e-20)
        precisions = jnp.maximum(squares - slopes * crosses, 1e-4 * squares) + 1
        logits = (scores - slopes * reference_scores) ** 2 / precisions / 2
        is_allowed = (factors.shapes == Shape.LINE)[:, None] | ~is_linear[None]
        logits = jnp.where(is_allowed, logits + log_weights[column][:, None], -jnp.inf)
        return logits.max(axis=0), logits.argmax(axis=0)

    return jax.lax.map(score_column, jnp.arange(len(log_weights)))
