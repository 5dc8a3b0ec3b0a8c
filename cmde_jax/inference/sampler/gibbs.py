"""A collapsed Gibbs sampler for one member, on the Gram matrix of a dictionary of units.

The matrix is `M Σ⁻¹ Mᵀ`, where the rows of `M` are the dictionary's units, then the features of the
wide components, then the outcome, and `Σ` is the noise covariance. So the sampler sees every row,
and its cost does not depend on their number. All read-out weights are integrated out.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int, PRNGKeyArray

from cmde_jax._utils.types import Leaf
from cmde_jax.models.config import Rectified
from cmde_jax.models.unit_prior import Side, Tokens, UnitPrior

METROPOLIS_STEP_COUNT = 3  # The steps on each hyperparameter in a call.
ERROR_SAMPLE_COUNT = 8  # The samples of a chain's weights after each sweep.

Matrix = Float[Array, "_ _"]


class ChainState(NamedTuple):
    """One member.

    Attributes:
        slots: The dictionary index of the unit in each slot. Index 0 is the empty unit.
        levels: The level of each slot's prior scale.
        hyperparameters: Those of the wide components, which are N(0, 1) a priori.
    """

    slots: Int[Leaf, "*chains slots"]
    levels: Int[Leaf, "*chains slots"]
    hyperparameters: Float[Leaf, "*chains hyperparameters"]


class Target(NamedTuple):
    """The distribution that a chain samples.

    Attributes:
        gram: The Gram matrix.
        prior: The prior over units.
        tokens: The description of each unit in the dictionary.
        level_scales: The prior standard deviation of a unit's weight, at each level.
        amplitudes: The map from each wide term's hyperparameter to its amplitude.
        terms: The term of each wide feature.
    """

    gram: Float[Leaf, "features features"]
    prior: UnitPrior
    tokens: Tokens
    level_scales: Float[Leaf, " levels"]
    amplitudes: Rectified
    terms: Int[Leaf, " wide"]

    def compute_scales(self, hyperparameters: Array) -> Float[Array, " wide"]:
        """Return the prior standard deviation of each wide feature's weight."""
        return self.amplitudes.transform(hyperparameters)[self.terms]


class Draws(NamedTuple):
    """The chains after each sweep, and the posterior of the slots' and wide features' weights.

    Attributes:
        chains: The states.
        means: The posterior means of the weights.
        errors: Samples of the weights, minus their means.
        slot_scales: The prior standard deviations of the slots' weights.
        amplitudes: Those of the wide terms.
    """

    chains: ChainState
    means: Float[Leaf, "sweeps chains weights"]
    errors: Float[Leaf, "sweeps chains samples weights"]
    slot_scales: Float[Leaf, "sweeps chains slots"]
    amplitudes: Float[Leaf, "sweeps chains terms"]


class Conditional(NamedTuple):
    """The posterior given the slots, and from it the evidence for adding each unit.

    Attributes:
        covariance: The posterior covariance of the slots' weights.
        rows: The slots' rows of the Gram matrix.
        precisions: `φᵀC⁻¹φ` of each unit `φ`, where `C` is the outcomes' marginal covariance.
        scores: `φᵀC⁻¹y` of each unit.
    """

    covariance: Float[Array, "slots slots"]
    rows: Float[Array, "slots units"]
    precisions: Float[Array, " units"]
    scores: Float[Array, " units"]


@functools.partial(jax.jit, static_argnames="sweep_count")
def run_chains(key: PRNGKeyArray, chains: ChainState, target: Target, sweep_count: int) -> Draws:
    """Update the hyperparameters of all `chains`, and then their slots, `sweep_count` times."""
    (chain_count, slot_count), term_count = chains.slots.shape, chains.hyperparameters.shape[1]
    weight_count = slot_count + len(target.terms)
    # All random numbers come from one call, since each call takes long to compile.
    metropolis_size = 3 * (METROPOLIS_STEP_COUNT * term_count + 1)
    sweep_size = 2 * slot_count + ERROR_SAMPLE_COUNT * weight_count
    shape = chain_count, metropolis_size + sweep_count * sweep_size

    def run_chain(state: ChainState, uniforms: Array) -> Draws:
        state = update_hyperparameters(uniforms[:metropolis_size].reshape(3, -1), state, target)
        amplitudes = target.amplitudes.transform(state.hyperparameters)
        kept = jnp.append(jnp.arange(len(target.tokens.indices)), len(target.gram) - 1)
        gram = _marginalize(target.gram, _get_wide_indices(target), amplitudes[target.terms], kept)

        def run_sweep(state: ChainState, uniforms: Array) -> tuple[ChainState, Draws]:
            state = update_slots(uniforms[: 2 * slot_count].reshape(-1, 2), state, target, gram)
            normals = _to_normal(uniforms[2 * slot_count :]).reshape(weight_count, -1)
            weights = sample_weights(normals, state, target)
            return state, Draws(state, *weights, target.level_scales[state.levels], amplitudes)

        return jax.lax.scan(run_sweep, state, uniforms[metropolis_size:].reshape(sweep_count, -1))[
            1
        ]

    return jax.vmap(run_chain, out_axes=1)(
        chains, jax.random.uniform(key, shape, jnp.float32, 1e-9)
    )


def sample_weights(
    normals: Float[Array, "weights samples"], state: ChainState, target: Target
) -> tuple[Float[Array, " weights"], Float[Array, "samples weights"]]:
    """Return the mean of the slots' and the wide features' weights, and samples of their errors."""
    indices = jnp.concatenate([state.slots, _get_wide_indices(target)])
    wide_scales = target.compute_scales(state.hyperparameters)
    scales = jnp.concatenate([target.level_scales[state.levels], wide_scales])
    rows = target.gram[indices]
    lower = _factorize(rows[:, indices], scales)
    whitened = solve_triangular(lower, scales * rows[:, -1], lower=True)
    right = jnp.column_stack([whitened, normals])
    solutions = scales[None] * solve_triangular(lower, right, lower=True, trans="T").T
    return solutions[0], solutions[1:]


def _count_tokens(state: ChainState, prior: UnitPrior, tokens: Tokens) -> Float[Array, " tokens"]:
    """Return how often the slots of `state` hold each token."""
    levels = tokens.first_levels[state.slots] + state.levels
    return prior.count_tokens(
        jnp.concatenate([tokens.indices[state.slots].ravel(), levels.ravel()])
    )


def update_hyperparameters(
    uniforms: Float[Array, "3 _"], state: ChainState, target: Target
) -> ChainState:
    """Take Metropolis steps on each in turn, with proposals that are reversible under the prior."""
    unit_count, count = len(target.tokens.indices), len(state.hyperparameters)
    scales = target.level_scales[state.levels]
    gram = _marginalize(target.gram, state.slots, scales, slice(unit_count, None))

    def compute_log_likelihood(hyperparameters: Array) -> Array:
        # With the outcome as the last feature, the last pivot is the root of `1 + yᵀC⁻¹y`.
        pivots = jnp.diag(_factorize(gram, jnp.append(target.compute_scales(hyperparameters), 1)))
        return -jnp.sum(jnp.log(pivots[:-1])) - pivots[-1] ** 2 / 2

    def update(carry: tuple[Array, Array], inputs: tuple) -> tuple[tuple[Array, Array], None]:
        (current, log_likelihood), (index, normal, angle, log_uniform) = carry, inputs
        rotated = jnp.cos(angle) * current + jnp.sin(angle) * normal
        proposal = jnp.where(jnp.arange(count) == index, rotated, current)
        proposed = compute_log_likelihood(proposal)
        is_accepted = log_uniform < proposed - log_likelihood
        return jax.tree.map(
            lambda *p: jnp.where(is_accepted, *p), (proposal, proposed), carry
        ), None

    # The first step changes nothing, and only evaluates the likelihood.
    inputs = (
        (jnp.arange(uniforms.shape[1]) % count).at[0].set(-1),
        _to_normal(uniforms[0]),
        jnp.pi / 2 * uniforms[1] ** 2,
    )
    initial = state.hyperparameters, jnp.array(-jnp.inf)
    (hyperparameters, _), _ = jax.lax.scan(update, initial, (*inputs, jnp.log(uniforms[2])))
    return state._replace(hyperparameters=hyperparameters)


def update_slots(
    uniforms: Float[Array, "slots 2"], state: ChainState, target: Target, gram: Matrix
) -> ChainState:
    """Resample each slot's unit from those that no other slot holds, and then its level.

    `gram` is that of the units and the outcome, with the wide features integrated out.
    """
    prior, tokens, variances = target.prior, target.tokens, target.level_scales**2
    indices, is_empty = jnp.arange(len(tokens.indices)), tokens.indices[:, 0] == Side.EMPTY

    def count_slot(unit: Array, level: Array) -> Array:
        return prior.count_tokens(
            jnp.append(tokens.indices[unit], tokens.first_levels[unit] + level)
        )

    def update(carry: tuple, inputs: tuple) -> tuple[tuple, tuple]:
        (conditional, counts, is_active), (slot, unit, level, uniforms) = carry, inputs
        is_active &= indices != unit
        conditional = _remove_unit(conditional, slot)
        counts = counts - count_slot(unit, level)
        log_tokens = prior.predict_tokens(counts)
        precisions, scores = conditional.precisions[:-1], conditional.scores[:-1]

        log_prior = tokens.log_probabilities + log_tokens[tokens.indices].sum(axis=1)
        log_prior += log_tokens[tokens.first_levels + level]
        evidence = _compute_log_bayes_factor(precisions, scores, variances[level])
        unit = _sample_index(uniforms[0], jnp.where(is_active, -jnp.inf, log_prior + evidence))

        log_prior = log_tokens[tokens.first_levels[unit] + jnp.arange(len(variances))]
        evidence = _compute_log_bayes_factor(precisions[unit], scores[unit], variances)
        level = _sample_index(uniforms[1], log_prior + evidence)

        conditional = _add_unit(conditional, slot, unit, gram[unit], variances[level])
        is_active |= (indices == unit) & ~is_empty
        return (conditional, counts + count_slot(unit, level), is_active), (unit, level)

    conditional = _condition_slots(gram, state.slots, target.level_scales[state.levels])
    inputs = jnp.arange(len(state.slots)), state.slots, state.levels, uniforms
    is_active = (indices[:, None] == state.slots[None]).any(axis=1) & ~is_empty
    initial = conditional, _count_tokens(state, prior, tokens), is_active
    _, (slots, levels) = jax.lax.scan(update, initial, inputs)
    return state._replace(slots=slots, levels=levels)


def _condition_slots(gram: Matrix, slots: Array, scales: Array) -> Conditional:
    """Return the conditional from scratch. The outcome stays as the last of the units."""
    rows = gram[slots]
    lower = _factorize(rows[:, slots], scales)
    whitening = solve_triangular(lower, jnp.diag(scales), lower=True)
    whitened = whitening @ rows
    precisions = jnp.diag(gram) - jnp.sum(whitened**2, axis=0)
    return Conditional(
        whitening.T @ whitening, rows, precisions, gram[-1] - whitened[:, -1] @ whitened
    )


def _remove_unit(conditional: Conditional, slot: Array) -> Conditional:
    """Condition on a weight of zero in `slot`, by a rank-one update."""
    column = conditional.covariance[slot]
    return _update_rank_one(conditional, column, column @ conditional.rows, -1 / column[slot])


def _add_unit(
    conditional: Conditional, slot: Array, unit: Array, row: Array, variance: Array
) -> Conditional:
    """Fill the vacant `slot` with `unit`, whose row of the Gram matrix is `row`."""
    rows = conditional.rows.at[slot].set(row)
    column = conditional.covariance @ rows[:, unit]
    column = jnp.where(jnp.arange(len(column)) == slot, -1, column)
    gain = 1 / (1 / variance + conditional.precisions[unit])
    return _update_rank_one(conditional._replace(rows=rows), column, column @ rows, gain)


def _update_rank_one(
    conditional: Conditional, column: Array, projection: Array, gain: Array
) -> Conditional:
    covariance, rows, precisions, scores = conditional
    covariance = covariance + gain * jnp.outer(column, column)
    scores = scores - gain * projection * projection[-1]
    return Conditional(covariance, rows, precisions - gain * projection**2, scores)


def _compute_log_bayes_factor(precision: Array, score: Array, variance: Array) -> Array:
    """Return the gain in log marginal likelihood from a unit whose weight has this `variance`."""
    ratio = 1 + variance * precision
    return (variance * score**2 / ratio - jnp.log(ratio.astype(jnp.float32))) / 2


def _sample_index(uniform: Array, logits: Array) -> Array:
    """Invert the distribution function at `uniform`, which is faster than a draw for each index."""
    cumulative = jnp.cumsum(jnp.exp((logits - logits.max()).astype(jnp.float32)))
    return jnp.sum(cumulative[:-1] <= uniform * cumulative[-1], dtype=jnp.int32)


def _marginalize(gram: Matrix, indices: Array, scales: Array, kept: Array | slice) -> Matrix:
    """Return the `kept` part of `gram`, with the weights at `indices` integrated into the noise."""
    rows = gram[indices]
    lower = _factorize(rows[:, indices], scales)
    whitened = solve_triangular(lower, scales[:, None] * rows[:, kept], lower=True)
    return gram[kept][:, kept] - whitened.T @ whitened


def _factorize(gram: Matrix, scales: Array) -> Matrix:
    """Return the Cholesky factor of the posterior precision of the weights over `scales`."""
    precision = jnp.outer(scales, scales) * gram + jnp.eye(len(gram), dtype=gram.dtype)
    return jnp.linalg.cholesky(precision, symmetrize_input=False)


def _get_wide_indices(target: Target) -> Int[Array, " wide"]:
    return jnp.arange(len(target.tokens.indices), len(target.gram) - 1)


def _to_normal(uniforms: Array) -> Array:
    return 2**0.5 * jax.lax.erf_inv(jnp.clip(2 * uniforms - 1, -1 + 1e-7, 1 - 1e-7))
