"""New candidate units for the dictionary, from score tests and from mutations, on the host."""

import jax
import numpy as np
from jaxtyping import Int

from cmde_jax._utils.precision import to_float32
from cmde_jax.data import take
from cmde_jax.inference.sampler.dictionary import Candidates
from cmde_jax.inference.sampler.score_tests import Parents, Statistics, select_atoms
from cmde_jax.models.arms import ArmHyperprior
from cmde_jax.models.unit_prior import MAX_ORDER, Side, find_lines
from cmde_jax.prior.units import Shape, Units

# The sides of the parents that have no factor, where -1 is a random contrast. The first four
# propose only lines. Every further parent comes from a unit that a chain holds.
ROOT_SIDES = (Side.DIRECTION, Side.BASELINE, -1, -1, *[Side.BASELINE] * 3, -1, -1, -1, -1)
PROPOSAL_COUNTS = np.repeat([12, 8, 3], [4, 7, 37])  # The units that each parent proposes.
SIDE_CHANGE_PROBABILITY = 0.3  # That an extension of an active unit is tested on a random contrast.
PAIR_COLUMN_COUNT, PAIR_PROPOSAL_COUNT = 32, 5
MUTATION_COUNT = 64


def select_parents(
    active: Units,
    sides: Int[np.ndarray, "chains slots"],
    hyperprior: ArmHyperprior,
    rng: np.random.Generator,
) -> Parents:
    """Return the parents. `active` has the unit for each of `sides`, scaled by its weight."""
    count = len(PROPOSAL_COUNTS)
    is_root, indices = (
        np.arange(count) < len(ROOT_SIDES),
        _sample_active_indices(sides.ravel(), count, rng),
    )
    removed, removed_sides = take(active, indices), sides.ravel()[indices]
    positions = rng.integers(MAX_ORDER, size=count)
    is_open = (np.arange(MAX_ORDER) == positions[:, None]) | is_root[:, None]
    shapes = np.where(is_open, Shape.CONSTANT, removed.factors.shapes)
    is_extended = (shapes == removed.factors.shapes).all(axis=1) & ~is_root

    is_changed = is_extended & (rng.random(count) < SIDE_CHANGE_PROBABILITY)
    new_sides = np.where(is_changed, -1, np.maximum(removed_sides, Side.BASELINE))
    new_sides[is_root] = ROOT_SIDES
    contrasts = rng.integers(Side.CONTRAST, len(hyperprior.patterns), count)
    new_sides = np.where(new_sides < 0, contrasts, new_sides)
    is_unused = ~hyperprior.atoms.is_valid.any(axis=1)
    return Parents(
        candidates=Candidates(removed.factors.replace(shapes=shapes), new_sides),
        positions=positions,
        chains=indices // sides.shape[1],
        is_linear=np.equal(PROPOSAL_COUNTS, PROPOSAL_COUNTS[0]),
        is_extended=is_extended,
        removed=removed.replace(scales=removed.scales * ~(is_root | is_extended)),
        removed_sides=removed_sides,
        pair_columns=np.argsort(is_unused + rng.random(len(is_unused)))[:PAIR_COLUMN_COUNT],
        pair_sides=np.array([Side.BASELINE, contrasts[0]]),
    )


def propose_children(
    parents: Parents,
    statistics: Statistics,
    hyperprior: ArmHyperprior,
    usage: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> Candidates:
    """Fill each parent's open position with atoms, drawn from their approximate posterior.

    `usage` is the relative probability of each shape, and of each column.
    """
    atoms = hyperprior.atoms
    log_shapes = atoms.log_probabilities + np.log(usage[0] / usage[0].sum())
    log_weights = np.take_along_axis(log_shapes, atoms.factors.shapes, axis=1)
    log_weights = np.where(
        atoms.is_valid, log_weights + rng.gumbel(size=log_weights.shape), -np.inf
    )
    result = select_atoms(statistics, *to_float32((atoms, log_weights, parents.is_linear)))
    logits, best_atoms = jax.device_get(result)
    logits = logits + np.log(usage[1])[:, None] + rng.gumbel(size=logits.shape)

    ranks, indices = np.nonzero(np.arange(PROPOSAL_COUNTS.max())[:, None] < PROPOSAL_COUNTS)
    columns = np.argsort(-logits, axis=0)[ranks, indices]
    chosen = jax.tree.map(
        lambda leaf: leaf[columns, best_atoms[columns, indices], None], atoms.factors
    )
    factors, sides = take(parents.candidates, indices)
    is_open = np.arange(MAX_ORDER) == parents.positions[indices, None]
    factors = jax.tree.map(lambda new, old: np.where(is_open, new, old), chosen, factors)
    return take(Candidates(factors, sides), np.isfinite(logits[columns, indices]))


def propose_pairs(parents: Parents, statistics: Statistics) -> Candidates:
    """Return the products of two lines that have the highest scores."""
    sums, squares = np.asarray(statistics.pairs)
    top = np.argsort(-(sums**2 / (squares + 1e-20)).reshape(len(sums), -1))[:, :PAIR_PROPOSAL_COUNT]
    left, right = np.divmod(top.ravel(), sums.shape[-1])
    columns = np.column_stack([parents.pair_columns[left], right])
    return Candidates.create_lines(columns, np.repeat(parents.pair_sides, PAIR_PROPOSAL_COUNT))


def propose_mutations(
    active: Candidates, hyperprior: ArmHyperprior, rng: np.random.Generator
) -> Candidates:
    """Return `active` units with a moved knot and rate, one factor fewer, or else another side."""
    factors, sides = take(active, _sample_active_indices(active.sides, MUTATION_COUNT, rng))
    is_used = factors.shapes != Shape.CONSTANT
    positions = np.argmax(rng.random(is_used.shape) * is_used, axis=1)
    is_chosen = np.arange(MAX_ORDER) == positions[:, None]
    types = np.arange(MUTATION_COUNT)[:, None] % 4
    is_moved = is_chosen & (types < 2) & ~find_lines(factors)[:, None]
    is_moved &= hyperprior.atoms.is_continuous[factors.columns]
    is_dropped = is_chosen & (types == 2) & (is_used.sum(axis=1, keepdims=True) > 1)

    sizes = np.where(factors.shapes == Shape.STEP, 0.1, 0.5) * rng.uniform(0.3, 1, types.shape) ** 2
    shifts, log_rate_factors = is_moved * sizes * rng.standard_normal((2, *is_used.shape))
    factors = factors.replace(
        shapes=np.where(is_dropped, Shape.CONSTANT, factors.shapes),
        knots=factors.knots + shifts,
        rates=factors.rates * np.exp(log_rate_factors * (factors.shapes > Shape.HINGE)),
    )
    new_sides = rng.integers(Side.BASELINE, len(hyperprior.patterns), len(sides))
    return Candidates(factors, np.where((is_moved | is_dropped).any(axis=1), sides, new_sides))


def _sample_active_indices(sides: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return indices of units of the baseline or the contrast, uniformly with replacement."""
    weights = (sides >= Side.BASELINE) + 1e-9
    return rng.choice(len(sides), count, p=weights / weights.sum())
