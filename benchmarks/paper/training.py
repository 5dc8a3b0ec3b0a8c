"""Train the neural baselines. A fifth of the rows stops training and selects hyperparameters."""

import itertools
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax
from jax import Array

from benchmarks.accuracy.task import Estimate, Task
from benchmarks.paper.inputs import Batch, map_batches, standardise_task
from benchmarks.paper.networks import DCNPD, DONUT, GANITE, CFRNet, compute_factual_errors
from cmde_jax.data import take

BATCH_SIZE = 64
STEPS_PER_EVALUATION = 25
MAX_EVALUATION_COUNT = 160
EARLY_STOPPING_EVALUATIONS = 8


class Checkpoint(NamedTuple):
    """A network's parameters, and their mean squared error on the validation rows."""

    validation_error: float
    params: dict


def run_grid_search(task: Task, network: nn.Module, strengths: tuple[float, ...]) -> Estimate:
    """Train `network` with each learning rate and regulariser strength, and use the best."""
    rows, test_rows = standardise_task(task)
    learning_rates = (3e-3, 5e-4) if task.images is None else (2e-3,)
    checkpoints = [
        _train_network(network, rows, learning_rate, strength, seed=0)
        for learning_rate, strength in itertools.product(learning_rates, strengths)
    ]
    best = min(checkpoints, key=lambda checkpoint: checkpoint.validation_error)
    outcomes = _predict_outcomes(network, best.params, test_rows)
    return Estimate.from_effect(np.diff(outcomes) * task.y.std())


def run_tarnet_ensemble(task: Task) -> Estimate:
    """Return the mean of five TARNets, with bounds at 1.96 times their standard deviation."""
    (rows, test_rows), network = standardise_task(task), CFRNet()
    members = [_train_network(network, rows, 2e-3, 0.0, seed).params for seed in range(5)]
    outcomes = np.array([_predict_outcomes(network, params, test_rows) for params in members])
    effects = np.diff(outcomes) * task.y.std()
    mean, margin = effects.mean(axis=0), 1.96 * effects.std(axis=0, ddof=1)
    return Estimate(mean, mean - margin, mean + margin)


METHODS = {
    "tarnet": partial(run_grid_search, network=CFRNet(), strengths=(0.0,)),
    "cfr_mmd": partial(run_grid_search, network=CFRNet("mmd"), strengths=(0.1, 1.0)),
    "cfr_wasserstein": partial(
        run_grid_search, network=CFRNet("wasserstein"), strengths=(0.03, 0.3)
    ),
    "dcn_pd": partial(run_grid_search, network=DCNPD(), strengths=(0.5, 1.0)),
    "donut": partial(run_grid_search, network=DONUT(), strengths=(0.1, 1.0)),
    "ganite": partial(run_grid_search, network=GANITE(), strengths=(0.1, 1.0)),
    "five_tarnets": run_tarnet_ensemble,
}


def _train_network(
    network: nn.Module, rows: Batch, learning_rate: float, strength: float, seed: int
) -> Checkpoint:
    """Return the checkpoint of lowest validation error. Images are shifted by up to 2 pixels."""
    rng = np.random.default_rng(seed)
    validation_indices, train_indices = np.split(rng.permutation(len(rows.y)), [len(rows.y) // 5])
    validation = take(rows, validation_indices)
    params = _init_params(network, jax.random.key(seed), take(rows, train_indices[:1]))
    optimiser_state = _make_optimiser(learning_rate).init(params)
    best, stale_count = Checkpoint(np.inf, params), 0
    for _ in range(MAX_EVALUATION_COUNT):
        # This is not a scan, because XLA's convolutions are far slower inside a compiled loop.
        for _ in range(STEPS_PER_EVALUATION):
            batch = take(rows, rng.choice(train_indices, BATCH_SIZE))
            if rows.images is not None:
                batch = batch._replace(images=np.roll(batch.images, rng.integers(-2, 3, 2), (1, 2)))
            params, optimiser_state = _update_params(
                network,
                params,
                optimiser_state,
                batch,
                rng.integers(2**31),
                learning_rate,
                strength,
            )
        outcomes = _predict_outcomes(network, params, validation)
        error = float(compute_factual_errors(outcomes, validation).mean())
        stale_count += 1
        if error < best.validation_error:
            best, stale_count = Checkpoint(error, params), 0
        if stale_count == EARLY_STOPPING_EVALUATIONS:
            break
    return best


def _predict_outcomes(network: nn.Module, params: dict, rows: Batch) -> np.ndarray:
    def predict_batch(indices: np.ndarray) -> Array:
        return _apply_network(network, params, take(rows, indices))

    return map_batches(predict_batch, np.arange(len(rows.y)), 128)


@partial(jax.jit, static_argnums=0)
def _init_params(network: nn.Module, key: Array, batch: Batch) -> dict:
    return network.init(key, batch, 0.0)


@partial(jax.jit, static_argnums=0)
def _apply_network(network: nn.Module, params: dict, batch: Batch) -> Array:
    return network.apply(params, batch, 0.0)[0]


@partial(jax.jit, static_argnums=0)
def _update_params(
    network: nn.Module,
    params: dict,
    optimiser_state: optax.OptState,
    batch: Batch,
    seed: int,
    learning_rate: float,
    strength: float,
) -> tuple[dict, optax.OptState]:
    def compute_loss(params: dict) -> Array:
        return network.apply(params, batch, strength, rngs={"noise": jax.random.key(seed)})[1]

    gradient, optimiser = jax.grad(compute_loss)(params), _make_optimiser(learning_rate)
    updates, optimiser_state = optimiser.update(gradient, optimiser_state, params)
    return optax.apply_updates(params, updates), optimiser_state


def _make_optimiser(learning_rate: float) -> optax.GradientTransformation:
    return optax.adamw(learning_rate, weight_decay=0.01)
