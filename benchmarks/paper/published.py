"""CMDE as its paper trains it: ten members, eq. 28, and SGD with the paper's settings.

The library's weights are standard normal, so each layer's learning rate is multiplied by
`3 · fan_in`, which gives the steps of PyTorch's default layers. The authors' 512 by 512 read-out
layer is one vector here.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from benchmarks.accuracy.task import Estimate, Task
from benchmarks.paper.inputs import map_batches, standardise_task
from cmde_jax.data import Dataset, take
from cmde_jax.ensemble import Ensemble, Weights, init_ensemble, paper_risk, train
from cmde_jax.prior import Columns, Convolutional, Dense, Product, icm, lmc, three_networks

MAX_STEP_COUNT = 1500
INITIAL_STDS = 3**-0.5, 0.1  # Of the weights and of the biases.


class Config(NamedTuple):
    """The paper's hyperparameters for one experiment."""

    activation: str
    width: int
    component_count: int
    alphas: tuple[float, float, float]
    learning_rate: float
    momentum: float
    batch_size: int
    early_stopping_epochs: int


CONFIGS = {
    # At the paper's learning rate, 5e-5, the α's that start at zero stay there in every step.
    "synthetic": Config("relu", 2048, 1, (0, 0, 1), 5e-3, 0.95, 32, 20),
    "acic2019": Config("softplus", 512, 2, (1, 1, 1), 5e-4, 0.99, 256, 10),
    "twins": Config("tanh", 512, 2, (1, 1, 0.1), 2e-3, 0.99, 256, 20),
    "jobs": Config("tanh", 512, 2, (1, 1, 0.1), 2e-3, 0.99, 32, 20),
    "covid": Config("softplus", 512, 1, (1, 1, 0.5), 1e-4, 0.99, 8, 15),
    "star": Config("softplus", 512, 1, (1, 1, 0.1), 5e-4, 0.99, 8, 15),
}


class _SigmoidEnsemble(Ensemble):
    """An ensemble for a binary outcome, whose members end in a sigmoid."""

    def samples(self, x: Array) -> Array:
        return jax.nn.sigmoid(super().samples(x))


def run_published(experiment: str, task: Task) -> Estimate:
    """Train the paper's ensemble for `experiment`. The last fifth of the rows stops it early."""
    config, is_binary = CONFIGS[experiment], np.isin(task.y, [0, 1]).all()
    (rows, test_rows), column_count = standardise_task(task), task.x.shape[1]
    network = Dense(config.activation, 1, config.width, *INITIAL_STDS, Columns(0, column_count))
    x, x_test = rows.x, test_rows.x
    if rows.images is not None:
        image_network = Convolutional(
            "relu", 1, 8, *INITIAL_STDS, Columns(column_count), shape=(32, 32, 1), pooling=4
        )
        network = Product((network, image_network), 128)
        x, x_test = (
            np.hstack([split.x, split.images.reshape(len(split.x), -1)])
            for split in (rows, test_rows)
        )
    prior = lmc(*[icm(network, three_networks(*config.alphas))] * config.component_count)

    train_indices, validation_indices = np.split(np.arange(len(x)), [len(x) * 4 // 5])
    data = Dataset(*map(jnp.asarray, (x, task.t, task.y if is_binary else rows.y))).with_noise(1.0)
    ensemble = init_ensemble(jax.random.key(0), prior, data.x, members=10)
    trained, _ = train(
        jax.random.key(1),
        _SigmoidEnsemble(**vars(ensemble)) if is_binary else ensemble,
        take(data, train_indices),
        objective=paper_risk,
        optimiser=_make_optimiser(config),
        epochs=MAX_STEP_COUNT // max(len(train_indices) // config.batch_size, 1),
        batch_size=config.batch_size,
        validation=take(data, validation_indices),
        patience=config.early_stopping_epochs,
    )
    outcomes = map_batches(lambda batch: trained.moments(jnp.asarray(batch)).mean, x_test)
    return Estimate.from_effect(np.diff(outcomes) * (1 if is_binary else task.y.std()))


@functools.cache  # `train` compiles again for each new optimiser object.
def _make_optimiser(config: Config) -> optax.GradientTransformation:
    def scale_by_fan_in(gradient: Weights, weights: Weights) -> Weights:
        fan_in = gradient.readout.shape[-1] / 3 / config.component_count
        hidden = jax.tree.map(lambda leaf: 3 * leaf.shape[-2] * leaf, gradient.hidden)
        return gradient.replace(hidden=hidden, readout=3 * fan_in * gradient.readout)

    return optax.chain(
        optax.stateless(scale_by_fan_in),
        optax.add_decayed_weights(1e-4),
        optax.sgd(config.learning_rate, config.momentum),
    )
