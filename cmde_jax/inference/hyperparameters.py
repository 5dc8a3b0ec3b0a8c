"""Variational inference over a hyperprior, on the marginal likelihood of minibatches of rows.

Optimised hyperparameters overfit when the signal is weak, and their intervals do not cover. So
the fit averages over draws from their posterior.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from cmde_jax._utils.batching import pad_rows, round_down_size, round_up_size
from cmde_jax._utils.precision import to_float32
from cmde_jax._utils.progress import show_progress
from cmde_jax._utils.threads import create_thread_pool
from cmde_jax.data import Dataset, take
from cmde_jax.gp.objectives import compute_evidence_and_cavity
from cmde_jax.inference import variational
from cmde_jax.inference.variational import ElboGradient, MeanField, VariationalState
from cmde_jax.models.hyperprior import Hyperprior, Model
from cmde_jax.posterior import Normal

OPTIMISER = optax.scale_by_adam(b1=0.8, b2=0.95)
LEARNING_RATE = 0.2  # The peak of the cosine schedule.
SMALL_BATCH_SIZE, LARGE_BATCH_SIZE = 512, 768
SHORT_STEP_COUNT, LONG_STEP_COUNT = 160, 280
MIN_LONG_ROW_COUNT = 2000  # From here, inference takes the long schedule and the large batches.


class Hyperposterior(NamedTuple):
    """The variational `posterior` over the hyperparameters, and each training row's `cavity`."""

    hyperprior: Hyperprior
    posterior: MeanField
    cavity: Normal

    def sample_models(self, sample_count: int, rng: np.random.Generator) -> list[Model]:
        """Return `sample_count` models in antithetic pairs. An unpaired one is at the mean."""
        normals = _sample_antithetic(sample_count, len(self.posterior.mean), rng)
        with jax.enable_x64(False):
            return [self.hyperprior.build_from_vector(self.posterior.sample(z)) for z in normals]


class Step(NamedTuple):
    """A step's row indices, its likelihood's weight, its normal draw and its learning rates."""

    rows: Int[Array | np.ndarray, "*steps rows"]
    weight: Float[Array | np.ndarray, "*steps"]
    normal: Float[Array | np.ndarray, "*steps hyperparameters"]
    learning_rate: MeanField


def fit_hyperparameters(
    hyperprior: Hyperprior, data: Dataset, rng: np.random.Generator
) -> Hyperposterior:
    """Fit the posterior over the hyperparameters, in float32."""
    size = round_up_size(len(data.y))
    initial, damping = (
        np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)], dtype=np.float32)
        for tree in hyperprior.init(data)
    )
    posterior = MeanField(*jax.device_put((initial, np.log(0.2 * (1 - damping)))))
    schedule = _create_schedule(len(data.y), 1 - damping, rng)
    latent_mean = hyperprior.likelihood.link(np.asarray(data.y).mean(keepdims=True))
    cavity = Normal(*to_float32((np.full(size, latent_mean), np.full(size, 0.2))))
    state = variational.init(posterior, OPTIMISER)
    padded = to_float32(pad_rows(data, size))
    # The two steps of an antithetic pair take their gradients at the same point, in parallel.
    with jax.enable_x64(False), create_thread_pool(2) as pool:
        for start in show_progress(range(0, len(schedule.weight), 2), "Fitting hyperparameters"):
            steps = take(schedule, start), take(schedule, start + 1)
            run = functools.partial(_run_minibatch, state.posterior, hyperprior, padded, cavity)
            for step, result in zip(steps, list(pool.map(run, steps)), strict=True):
                state, cavity = _update_state(state, cavity, step, result)
    cavity = take(jax.device_get(cavity), slice(len(data.y)))
    return Hyperposterior(hyperprior, state.posterior, cavity)


def _run_minibatch(
    posterior: MeanField, hyperprior: Hyperprior, data: Dataset, cavity: Normal, step: Step
) -> ElboGradient:
    """Gather the rows outside the main program, which data of any size then share."""
    with jax.enable_x64(False):
        batch, cavity = _take_rows((data, cavity), step.rows)
        return jax.block_until_ready(_compute_gradient(posterior, hyperprior, batch, cavity, step))


_take_rows = jax.jit(take)


@jax.jit
def _compute_gradient(
    posterior: MeanField, hyperprior: Hyperprior, batch: Dataset, cavity: Normal, step: Step
) -> ElboGradient:
    def compute_nll(hyperparameters: Array, _: None) -> tuple[Array, Normal]:
        model = hyperprior.build_from_vector(hyperparameters)
        sites = model.likelihood.compute_sites(batch, cavity)
        nll, new_cavity = compute_evidence_and_cavity(model.prior, sites)
        return step.weight * nll, new_cavity

    return variational.compute_gradient(posterior, jnp.asarray(step.normal), compute_nll)


@jax.jit
def _update_state(
    state: VariationalState, cavity: Normal, step: Step, result: ElboGradient
) -> tuple[VariationalState, Normal]:
    """Take one step, and move the batch's cavities halfway to their new values."""
    new_state = variational.apply_gradient(state, result.gradient, OPTIMISER, step.learning_rate)
    new_cavity = jax.tree.map(
        lambda old, new: old.at[step.rows].set((old[step.rows] + new) / 2), cavity, result.auxiliary
    )
    # An extreme draw can make the covariance singular. Such a step is skipped.
    is_finite = jnp.isfinite(result.loss + optax.tree.norm(result.gradient))
    return optax.tree.where(is_finite, (new_state, new_cavity), (state, cavity))


def _create_schedule(row_count: int, rate_factors: np.ndarray, rng: np.random.Generator) -> Step:
    """Return all steps, stacked on the host, where slicing compiles nothing."""
    step_count = SHORT_STEP_COUNT
    size = min(round_down_size(row_count), SMALL_BATCH_SIZE)
    if row_count >= MIN_LONG_ROW_COUNT:
        step_count, size = LONG_STEP_COUNT, LARGE_BATCH_SIZE
    rows = np.array([rng.choice(row_count, size, False) for _ in range(step_count)], np.int32)
    elapsed = np.arange(step_count, dtype=np.float32) / step_count
    rate = LEARNING_RATE * (0.51 + 0.49 * np.cos(np.pi * elapsed))
    # The likelihood counts twice at first, so that the prior deactivates no column prematurely.
    weight = row_count / size * 2 ** np.maximum(1 - 2 * elapsed, 0)
    normals = _sample_antithetic(step_count, len(rate_factors), rng)
    return Step(rows, weight, normals, MeanField(np.outer(rate, rate_factors), rate))


def _sample_antithetic(sample_count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return standard normal vectors in opposite pairs. An unpaired last one is zero."""
    half = rng.standard_normal((sample_count // 2, size), np.float32)
    return np.pad(
        np.stack([half, -half], axis=1).reshape(-1, size), ((0, sample_count % 2), (0, 0))
    )
