"""A whole run of the sampler: from training rows to the models of the ensemble's members."""

from dataclasses import replace

import jax
import numpy as np

from cmde_jax._utils.batching import pad_rows, round_up_coarsely
from cmde_jax._utils.precision import cast_floats, to_float32
from cmde_jax._utils.progress import show_progress
from cmde_jax._utils.threads import limit_blas_threads
from cmde_jax.data import Dataset, take
from cmde_jax.inference.conditioning import ModelDraws, WeightedDataset
from cmde_jax.inference.engines import MIN_PADDED_ROW_COUNT
from cmde_jax.inference.sampler.rounds import (
    LINK_TERM_COUNT,
    Sampler,
    SamplerConfig,
    State,
    compute_direction,
    expand_weights,
)
from cmde_jax.likelihood import Likelihood, refine_likelihood
from cmde_jax.models.arms import ArmHyperprior, WideTerm
from cmde_jax.models.atoms import MAX_ROW_COUNT
from cmde_jax.models.hyperprior import Model
from cmde_jax.models.unit_prior import Side
from cmde_jax.posterior import Normal
from cmde_jax.prior import Prior, UnitComponent

INITIAL_VARIANCE = 0.2  # That of each row's cavity before the first round.


def sample_members(
    hyperprior: ArmHyperprior,
    likelihood: Likelihood,
    training: WeightedDataset,
    allow_student_t: bool,
    config: SamplerConfig,
    rng: np.random.Generator,
) -> ModelDraws:
    """Sample the members' priors from their posterior, and fit the likelihood's noise.

    Args:
        hyperprior: The distribution over priors.
        likelihood: The likelihood, before its noise is set.
        training: The rows in a random order, with `hyperprior.column_count` columns.
        allow_student_t: Whether a Gaussian `likelihood` may be replaced by Student's t.
        config: The iteration counts and sizes.
        rng: The source of randomness.

    Returns:
        The members. Neighbours in the list come from different chains.
    """
    row_count, arm_count = len(training.weights), hyperprior.patterns.shape[1]
    size = round_up_coarsely(row_count, MIN_PADDED_ROW_COUNT)
    data, weights = pad_rows((training.data, training.weights), size)
    level = likelihood.link(np.mean(training.data.y, keepdims=True, dtype=float))
    is_tabular = pad_rows(hyperprior.atoms.is_valid.any(axis=1), hyperprior.column_count)
    sample = take(training.data, slice(MAX_ROW_COUNT))
    slopes = _fit_ridge(sample.replace(x=sample.x * is_tabular))
    slopes = slopes / likelihood.compute_slope(level, 0.0)
    cavity = Normal(*np.full((size, 2), [level[0], INITIAL_VARIANCE]).T)
    reference = np.asarray(training.data.x)[np.arange(config.reference_row_count) % row_count]
    priors: list[Prior] = []
    with jax.enable_x64(True), limit_blas_threads(1):
        likelihood = likelihood.with_noise(
            *jax.device_put((np.zeros(arm_count), np.zeros(data.x.shape[1])))
        )
        likelihood = cast_floats(likelihood, np.float64)
        data, weights = jax.device_put((data.replace(y=np.float64(data.y)), np.float64(weights)))
        link_seed = int(rng.integers(2**31))
        sampler = Sampler(hyperprior, likelihood, data, weights, reference, link_seed, config)
        state = sampler.init(slopes, cavity, training.build_clusters(size), rng)
        for index in show_progress(range(config.round_count), "Sampling"):
            state = sampler.step(state, index < config.warmup_round_count, rng)
            if allow_student_t and index == config.selection_round:
                refined = refine_likelihood(state.likelihood, data, state.cavity, weights)
                if refined is not state.likelihood:
                    sampler = replace(sampler, likelihood=refined)
            if index >= config.round_count - config.kept_round_count:
                priors = _build_priors(hyperprior, state) + priors
            else:  # All members must have the same shapes.
                state = sampler.grow_slots(state, rng)
    fitted, clusters = jax.device_get((state.likelihood, state.clusters))
    models = [Model(prior, fitted) for prior in priors]
    correlations = None if clusters is None else clusters.correlations
    return ModelDraws(models, take(state.cavity, slice(row_count)), correlations)


def _build_priors(hyperprior: ArmHyperprior, state: State) -> list[Prior]:
    """Return the prior of each chain after each sweep of the last round."""
    basis, draws, priors = state.basis, state.draws, []
    samples = draws.means + draws.errors[:, :, 0]
    samples = expand_weights(draws.chains.slots, samples, len(basis.sides))
    for index in np.ndindex(samples.shape[:2]):
        units, sides = take((basis.units, basis.sides), draws.chains.slots[index])
        units = units.replace(scales=units.scales * (sides >= Side.BASELINE))
        components = [UnitComponent(units, basis.patterns[sides].T * draws.slot_scales[index])]
        links = hyperprior.list_links(compute_direction(basis, samples[index]))
        terms = state.terms[:-LINK_TERM_COUNT] + links
        stops = np.cumsum([term.amplitude_count for term in terms[:-1]])
        wide = map(WideTerm.build_component, terms, np.split(draws.amplitudes[index], stops))
        priors.append(to_float32(Prior((*components, *wide))))
    return priors


def _fit_ridge(data: Dataset) -> np.ndarray:
    """Return the slopes of a ridge regression of the outcome, within the arms."""
    x, t, y = np.asarray(data.x), np.asarray(data.t), np.asarray(data.y)
    residuals = y - (np.bincount(t, y) / np.bincount(t).clip(1))[t]
    return np.linalg.solve(x.T @ x + x.shape[1] * np.eye(x.shape[1]), residuals @ x)
