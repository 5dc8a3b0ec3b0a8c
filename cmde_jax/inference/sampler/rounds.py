"""The rounds of the sampler, each of which passes over all the rows.

A round refits the noise and the likelihood's sites, renews the dictionary from the residuals, and
advances every chain on the dictionary's Gram matrix. The passes and the chains are compiled
separately, with shapes that tables of a similar size share. The bookkeeping is on the host.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from cmde_jax._utils.precision import to_float32
from cmde_jax.data import Clusters, Dataset, Observations, take
from cmde_jax.errors import InputError
from cmde_jax.inference.conditioning import compute_weighted_sites
from cmde_jax.inference.sampler import gibbs, proposals
from cmde_jax.inference.sampler.basis import (
    Basis,
    WideFeatures,
    compute_gram,
    predict_rows,
    standardize_units,
)
from cmde_jax.inference.sampler.dictionary import (
    Candidates,
    concatenate_candidates,
    update_dictionary,
)
from cmde_jax.inference.sampler.score_tests import compute_statistics
from cmde_jax.likelihood import Likelihood
from cmde_jax.models.arms import ArmHyperprior, WideTerm
from cmde_jax.models.config import Rectified
from cmde_jax.models.unit_prior import Side, find_lines
from cmde_jax.posterior import Normal
from cmde_jax.prior.units import Shape, Units

MAX_LEVERAGE = 0.6  # A row's leverage is estimated from a few samples, so it can exceed 1.
JITTERS = (50.0, 500.0, 5000.0)  # Only nearly noiseless outcomes need more than the first.
LINK_TERM_COUNT = 4  # The last wide terms, which read the learned projection.


class SamplerConfig(NamedTuple):
    """The iteration counts and sizes of the sampler.

    Attributes:
        chain_count: The chains, which share one dictionary.
        dictionary_size: The candidate units of a round. It must exceed the slots of all chains.
        round_count: The passes over the rows.
        warmup_round_count: The first rounds, which add units only to the learned projection. Other
            units would absorb its signal before it has converged.
        sweep_count: The Gibbs sweeps of each chain in a round.
        kept_round_count: The last rounds, each of whose sweeps yields one member for each chain.
        selection_round: The round after which `"auto"` may replace the Gaussian by Student's t.
        reference_row_count: The rows on which units are centred and scaled.
    """

    chain_count: int = 4
    dictionary_size: int = 400
    round_count: int = 12
    warmup_round_count: int = 2
    sweep_count: int = 2
    kept_round_count: int = 4
    selection_round: int = 4
    reference_row_count: int = 1000

    @property
    def member_count(self) -> int:
        """The number of members that a run yields."""
        return self.chain_count * self.sweep_count * self.kept_round_count


class Projection(NamedTuple):
    """The point at which the learned projection is linearised. See `Basis` for the fields."""

    direction: np.ndarray
    readout: np.ndarray | float
    linear_slope: float = 0.0


class State(NamedTuple):
    """What one round passes to the next, on the host.

    Attributes:
        dictionary: The candidate units.
        basis: Their features, and those of `terms`.
        terms: The wide components.
        draws: The chains after each sweep, and their weights.
        projection: The new mean of the learned projection.
        fitted: Each chain's mean at each row.
        cavity: The approximate posterior of each row's latent value, given the other rows.
        likelihood: The likelihood, with its noise.
        clusters: The correlations within clusters, if there are any.
    """

    dictionary: Candidates
    basis: Basis
    terms: list[WideTerm]
    draws: gibbs.Draws
    projection: Projection
    fitted: Float[np.ndarray, "rows chains"]
    cavity: Normal
    likelihood: Likelihood
    clusters: Clusters | None


@dataclass(frozen=True)
class Sampler:
    """The constants of a run. Call its methods under `jax.enable_x64`.

    Attributes:
        hyperprior: The distribution over priors.
        likelihood: The likelihood, before its noise is fitted.
        data: The training rows, padded, on the device.
        weights: Their weights, which are 0 for the padding.
        reference: A random sample of their covariates.
        link_seed: The seed of the hidden layers on the projection, which all rounds share.
        config: The iteration counts and sizes.
    """

    hyperprior: ArmHyperprior
    likelihood: Likelihood
    data: Dataset
    weights: Float[Array, " rows"]
    reference: Float[np.ndarray, "reference_rows columns"]
    link_seed: int
    config: SamplerConfig

    def init(
        self,
        slopes: np.ndarray,
        cavity: Normal,
        clusters: Clusters | None,
        rng: np.random.Generator,
    ) -> State:
        """Return chains whose only units make the projection the linear function `x · slopes`."""
        shape = 1, self.config.chain_count, self.hyperprior.unit_config.slot_count
        slope = self._compute_projection_sd(slopes)
        projection = Projection(slopes / slope, 0.0, slope)
        columns = np.argsort(-np.abs(slopes), kind="stable")[: shape[2] // 3]
        lines = Candidates.create_lines(columns[slopes[columns] != 0, None], Side.DIRECTION)
        empty = Candidates.create_empty(self.config.dictionary_size)
        dictionary = concatenate_candidates(take(empty, slice(1)), lines, empty)
        dictionary = take(dictionary, slice(self.config.dictionary_size))
        relevance = np.ones((2, len(self.hyperprior.atoms.is_valid)))
        basis, terms = self._build_basis(dictionary, relevance, projection, rng)
        levels = rng.integers(self.hyperprior.units.level_count, size=shape, dtype=np.int32)
        slots = np.arange(shape[2], dtype=np.int32)
        slots = np.broadcast_to(slots * (slots <= len(lines.sides)), shape)
        chains = gibbs.ChainState(
            slots, levels, np.ones((*shape[:2], basis.wide.amplitudes[-1] + 1))
        )
        draws = gibbs.Draws(chains, np.zeros(shape), None, None, None)
        fitted = np.repeat(np.asarray(cavity.mean, np.float32)[:, None], shape[1], axis=1)
        return State(
            dictionary, basis, terms, draws, projection, fitted, cavity, self.likelihood, clusters
        )

    def step(self, state: State, is_warmup: bool, rng: np.random.Generator) -> State:
        """Run one round. If `is_warmup` is true, the only new units are the projection's."""
        rows, arm_count = (self.data, self.weights), self.hyperprior.patterns.shape[1]
        likelihood, clusters, sites = _fit_sites(
            self.likelihood, state.clusters, state.cavity, *rows, arm_count
        )
        sites = sites.replace(x=self.data.x)
        new = self._propose_units(state, sites, rng)
        new = take(new, (new.sides == Side.DIRECTION) | (not is_warmup))
        dictionary, slots = update_dictionary(state.dictionary, state.draws.chains.slots, new)
        relevance = self._compute_relevance(state)
        basis, terms = self._build_basis(dictionary, relevance, state.projection, rng)

        chains = take(state.draws.chains, -1)._replace(slots=slots)
        key, constraint = jax.random.key(rng.integers(2**31)), self._compute_constraint(basis)
        for jitter in JITTERS:
            gram = compute_gram(basis, sites, clusters, constraint, jitter)
            target = self._build_target(gram, dictionary, basis, terms)
            draws = jax.device_get(gibbs.run_chains(key, chains, target, self.config.sweep_count))
            if np.isfinite(draws.means).all():
                break
        else:
            raise InputError(
                f"{type(likelihood).__name__} gives no valid Gaussian sites for these outcomes. "
                "Check that Y is in its support, and that its log_prob is concave."
            )
        summaries = self._summarize_draws(basis, draws, sites)
        return State(dictionary, basis, terms, draws, *summaries, likelihood, clusters)

    def grow_slots(self, state: State, rng: np.random.Generator) -> State:
        """Return `state` with `max_slot_count` slots, if over `max_occupancy` are occupied."""
        config, (chains, means) = self.hyperprior.unit_config, state.draws[:2]
        *leading, count = chains.slots.shape
        if np.mean(state.dictionary.sides[chains.slots] != Side.EMPTY) <= config.max_occupancy:
            return state
        zeros = np.zeros((*leading, config.max_slot_count - count), np.int32)
        levels = rng.integers(self.hyperprior.units.level_count, size=zeros.shape, dtype=np.int32)
        chains = chains._replace(
            slots=np.dstack([chains.slots, zeros]), levels=np.dstack([chains.levels, levels])
        )
        draws = state.draws._replace(chains=chains, means=np.dstack([means[..., :count], zeros]))
        return state._replace(draws=draws)

    def _build_basis(
        self,
        dictionary: Candidates,
        relevance: np.ndarray,
        projection: Projection,
        rng: np.random.Generator,
    ) -> tuple[Basis, list[WideTerm]]:
        direction = projection.direction
        terms = self.hyperprior.list_terms(relevance, direction)
        link_rng = np.random.default_rng(self.link_seed)
        generators = [rng] * (len(terms) - LINK_TERM_COUNT) + [link_rng] * LINK_TERM_COUNT
        wide = WideFeatures.sample(terms, generators)
        is_link = wide.amplitudes >= sum(term.amplitude_count for term in terms[:-LINK_TERM_COUNT])
        rates = is_link * (wide.weights @ direction) / (direction @ direction + 1e-30)
        link_weights = rates * projection.readout
        offset = self.hyperprior.unit_config.variance_offset
        units = standardize_units(*to_float32((*dictionary, self.reference, offset)))
        fields = self.hyperprior.patterns, wide, direction, link_weights, projection.linear_slope
        return jax.device_get(to_float32(Basis(units, dictionary.sides, *fields))), terms

    def _propose_units(
        self, state: State, sites: Observations, rng: np.random.Generator
    ) -> Candidates:
        hyperprior, slots = self.hyperprior, state.draws.chains.slots[-1]
        active = take(state.dictionary, slots.ravel())
        parents = proposals.select_parents(
            _get_active_units(state), state.dictionary.sides[slots], hyperprior, rng
        )
        used_count = np.max(np.flatnonzero(hyperprior.atoms.is_valid.any(axis=1)), initial=0) + 1
        arguments = to_float32((state.fitted, hyperprior.atoms.edges, used_count))
        statistics = compute_statistics(to_float32(parents), state.basis, sites, *arguments)
        tokens = hyperprior.units.describe_units(hyperprior.atoms, *active)
        usage = hyperprior.units.count_usage(tokens.indices, len(slots))
        return concatenate_candidates(
            proposals.propose_mutations(active, hyperprior, rng),
            proposals.propose_pairs(parents, statistics),
            proposals.propose_children(parents, statistics, hyperprior, usage, rng),
        )

    def _compute_relevance(self, state: State) -> np.ndarray:
        """Return each column's total weight in the nonlinear units, and in the contrast's."""
        slots = state.draws.chains.slots[-1]
        factors, sides = take(state.dictionary, slots.ravel())
        sizes = np.abs(state.draws.means[-1, :, : slots.shape[1]]).reshape(-1, 1)
        sizes = sizes * (factors.shapes != Shape.CONSTANT)
        is_valid = self.hyperprior.atoms.is_valid.any(axis=1)
        masks = (sides >= Side.BASELINE) & ~find_lines(factors), sides >= Side.CONTRAST
        weights = (sizes * (mask[:, None] + 0.02) for mask in masks)
        totals = [np.bincount(factors.columns.ravel(), w.ravel(), len(is_valid)) for w in weights]
        return np.array(totals) + 1e-6 * is_valid + 1e-12

    def _compute_projection_sd(self, direction: np.ndarray) -> float:
        """Return the sd of `x · direction`. A rare indicator can be constant in `reference`."""
        return max(np.std(self.reference @ direction), 1e-2 * np.linalg.norm(direction)) + 1e-9

    def _compute_constraint(self, basis: Basis) -> np.ndarray:
        """Return the pseudo-observation that says `cov(x · w, x · w₀) = var(x · w₀)`."""
        index = self.reference @ basis.direction
        covariances = (index - index.mean()) @ self.reference / len(index)
        slopes = covariances[_get_line_columns(basis.units)] * basis.units.scales
        slopes = np.where(basis.sides == Side.DIRECTION, slopes, 0)
        return np.concatenate([slopes, 0 * basis.wide.biases, [index.var()]], dtype=np.float64)

    def _build_target(
        self, gram: Array, dictionary: Candidates, basis: Basis, terms: list[WideTerm]
    ) -> gibbs.Target:
        config, prior = self.hyperprior.unit_config, self.hyperprior.units
        constant = len(dictionary.sides)  # The baseline's constant is the first wide feature.
        min_scale = config.min_level * float(np.asarray(gram)[constant, constant]) ** -0.5
        levels = np.geomspace(
            min(min_scale, config.max_level / config.min_level_ratio),
            config.max_level,
            prior.level_count,
        )
        priors = [term.amplitude for term in terms for _ in range(term.amplitude_count)]
        amplitudes = Rectified(*np.array(priors).T)
        prior, tokens = to_float32((prior, dictionary.compute_tokens(self.hyperprior)))
        return gibbs.Target(gram, prior, tokens, levels, amplitudes, basis.wide.amplitudes)

    def _summarize_draws(
        self, basis: Basis, draws: gibbs.Draws, sites: Observations
    ) -> tuple[Projection, np.ndarray, Normal]:
        """Return the new projection, each chain's fitted values, and the rows' cavities."""
        slots, size = draws.chains.slots, len(basis.sides)
        means = expand_weights(slots, draws.means, size)
        errors = expand_weights(slots[-1, :, None], draws.errors[-1], size)
        pooled = means.mean(axis=(0, 1))
        weights = np.vstack([means[-1], pooled]), np.concatenate(errors)
        values, variance = jax.device_get(predict_rows(basis, sites, *to_float32(weights)))
        fitted, y, noise = values[:, :-1], np.asarray(sites.y), np.asarray(sites.noise)
        variance = np.float64(variance + fitted.var(axis=1))
        complement = 1 - np.minimum(variance / noise, MAX_LEVERAGE)
        cavity = Normal(y - (y - values[:, -1]) / complement, variance / complement)

        direction = compute_direction(basis, pooled) + 1e-3 * basis.direction
        direction /= self._compute_projection_sd(direction)
        return Projection(direction, pooled[size:]), fitted, cavity


def expand_weights(slots: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Turn the weights of `slots` and of the wide features into those of `size` units and them."""
    slot_weights, wide_weights = np.split(weights, [slots.shape[-1]], axis=-1)
    units = np.zeros((*weights.shape[:-1], size))
    np.add.at(units, (*np.indices(slot_weights.shape)[:-1], slots), slot_weights)
    return np.concatenate([units, wide_weights], axis=-1)


def compute_direction(basis: Basis, weights: np.ndarray) -> np.ndarray:
    """Return the projection's vector `w`, given the `weights` of all the features."""
    values = (basis.sides == Side.DIRECTION) * basis.units.scales * weights[: len(basis.sides)]
    return np.bincount(_get_line_columns(basis.units), values, len(basis.direction))


def _get_line_columns(units: Units) -> np.ndarray:
    """Return the column of each unit that is a line."""
    return np.max(units.factors.columns * (units.factors.shapes == Shape.LINE), axis=1)


def _get_active_units(state: State) -> Units:
    """Return the units in the slots of all chains, scaled by their weights."""
    slots = state.draws.chains.slots[-1]
    units = take(state.basis.units, slots.ravel())
    return units.replace(scales=units.scales * state.draws.means[-1, :, : slots.shape[1]].ravel())


@functools.partial(jax.jit, static_argnames="arm_count")
def _fit_sites(
    likelihood: Likelihood,
    clusters: Clusters | None,
    cavity: Normal,
    data: Dataset,
    weights: Array,
    arm_count: int,
) -> tuple[Likelihood, Clusters | None, Observations]:
    """Return the fitted noise and correlations, and the sites without their covariates."""
    likelihood = likelihood.fit_noise(data, cavity, weights)
    y, noise = compute_weighted_sites(likelihood, cavity, data, weights)
    if clusters is not None:
        correlations = clusters.fit_correlations((y - cavity.mean) * noise**-0.5, data.t, arm_count)
        clusters = clusters.replace(correlations=correlations)
    return likelihood, clusters, Observations(data.x[:, :0], data.t, y, noise)
