"""The baselines of Kaddour et al. (2021), with the graph encoder and the inputs of `SIN`."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from benchmarks.structured.simulators import Task
from cmde_jax.data import Dataset, take
from cmde_jax.data.graphs import Graphs
from cmde_jax.ensemble.epochs import (
    TrainState,
    apply_gradient_step,
    init_early_stopping,
    run_epochs,
)
from cmde_jax.preprocessing.features.reduction import FeatureReducer
from cmde_jax.preprocessing.treatments.graph_encoding import GraphEncoder
from cmde_jax.preprocessing.treatments.reading import infer_treatment_kind, read_treatments
from cmde_jax.prior import GraphNetwork

WIDTH = 64
EMBEDDING_SIZE = 32
EPOCH_COUNT = 150
EARLY_STOPPING_EPOCHS = 12
HSIC_ROW_COUNT = 200
HSIC_STRENGTHS = (0.01, 0.3)
# The graph network's weights are standard normal, so they need a larger learning rate.
OPTIMISER = optax.multi_transform(
    {"graph": optax.adamw(0.02, weight_decay=0.3), "dense": optax.adamw(3e-3, weight_decay=1.0)},
    lambda variables: {
        "params": {name: "graph" if name == "graph" else "dense" for name in variables["params"]}
    },
)


class BaselineOutcomes(NamedTuple):
    """Each baseline's predicted outcomes under `Task.top_treatments`."""

    cat: np.ndarray
    gnn: np.ndarray
    graphite: np.ndarray


class EncodedTask(NamedTuple):
    """Standardised rows and packed graphs. `all_graphs` starts with `training_graphs`."""

    data: Dataset
    training_graphs: Graphs
    all_graphs: Graphs
    x_test: np.ndarray
    t_test: np.ndarray


class _GraphEmbedding(nn.Module):
    """A scope for the graph network's parameters, by which `OPTIMISER` selects them."""

    @nn.compact
    def __call__(self, network: GraphNetwork, t: Array) -> Array:
        return network.encode()[t]


class OutcomeNetwork(nn.Module):
    """An MLP on the embeddings of the covariates and of the treatment.

    It returns the outcome and both embeddings. With `is_categorical`, the treatment's embedding
    is a table lookup that ignores its graph.
    """

    is_categorical: bool

    @nn.compact
    def __call__(self, graphs: Graphs, x: Array, t: Array) -> tuple[Array, Array, Array]:
        x_embedding = nn.gelu(nn.Dense(WIDTH)(nn.gelu(nn.Dense(WIDTH)(x))))
        if self.is_categorical:
            t_embedding = nn.gelu(nn.Embed(graphs.slots, EMBEDDING_SIZE)(t))
        else:
            network = GraphNetwork("relu", 2, 16, 1.4, 0.3, graphs=graphs)  # As in `"two_stage"`.
            features = _GraphEmbedding(name="graph")(network, t)
            t_embedding = nn.Dense(EMBEDDING_SIZE)(features * features.shape[1] ** 0.5)
        embeddings = jnp.hstack([x_embedding, t_embedding])
        hidden = nn.gelu(nn.Dense(WIDTH)(nn.gelu(nn.Dense(WIDTH)(embeddings))))
        return nn.Dense(1)(hidden)[:, 0], x_embedding, t_embedding


def run_baselines(task: Task) -> BaselineOutcomes:
    """Fit CAT, GNN and GraphITE. A fifth of the rows stops training and selects GraphITE's λ."""
    data, training_graphs, all_graphs, x_test, t = _encode_task(task)
    gnn, cat = OutcomeNetwork(is_categorical=False), OutcomeNetwork(is_categorical=True)
    validation_count = len(task.y) // 5
    validation, train = (
        take(data, slice(validation_count)),
        take(data, slice(validation_count, None)),
    )
    fit_network = functools.partial(
        _train_network, graphs=training_graphs, train=train, validation=validation
    )
    (gnn_params, _), (cat_params, _) = fit_network(gnn, None), fit_network(cat, None)
    graphite_fits = [fit_network(gnn, strength) for strength in HSIC_STRENGTHS]
    graphite_params, _ = min(graphite_fits, key=lambda fit: fit[1])

    # CAT replaces an untrained treatment by the nearest trained one in the GNN's embedding.
    all_indices, trained_indices = np.arange(all_graphs.slots), np.unique(train.t)
    zeros = np.zeros((len(all_indices), x_test.shape[1]))
    embeddings = np.asarray(_apply_network(gnn, gnn_params, all_graphs, zeros, all_indices)[2])
    trained_embeddings = embeddings[trained_indices]
    similarity = 2 * embeddings @ trained_embeddings.T - np.sum(trained_embeddings**2, axis=1)
    nearest_indices = trained_indices[similarity.argmax(axis=1)]
    t_trained = np.where(np.isin(t, trained_indices), t, nearest_indices[t])

    x, shape = np.repeat(x_test, task.top_treatments.shape[1], axis=0), task.top_treatments.shape
    outcomes = (
        _apply_network(cat, cat_params, training_graphs, x, t_trained)[0],
        _apply_network(gnn, gnn_params, all_graphs, x, t)[0],
        _apply_network(gnn, graphite_params, all_graphs, x, t)[0],
    )
    return BaselineOutcomes(*(np.reshape(y, shape) * task.y.std() for y in outcomes))


def _encode_task(task: Task) -> EncodedTask:
    treatments = [task.treatments[index] for index in (*task.t, *task.top_treatments.ravel())]
    _, distinct, codes = read_treatments(treatments, infer_treatment_kind(treatments), "T")
    # Numbering the treatments by first occurrence puts those of the training rows first.
    order, first_indices = np.unique(codes, return_index=True)
    order = order[np.argsort(first_indices)]
    t, seen_count = np.argsort(order)[codes], len(np.unique(codes[: len(task.t)]))
    encoder = GraphEncoder.fit([distinct[index] for index in order[:seen_count]])
    graphs, type_count = encoder.transform([distinct[index] for index in order]), len(encoder.types)
    centre, scale = task.x.mean(axis=0), task.x.std(axis=0)
    x, x_test = (task.x - centre) / scale, (task.x_test - centre) / scale
    y = (task.y - task.y.mean()) / task.y.std()
    # A constant treatment column makes the reducer select covariates by the outcome alone.
    reducer = FeatureReducer.fit(x, y, np.zeros((len(y), 1)))
    return EncodedTask(
        Dataset(*map(jnp.asarray, (reducer.transform(x), t[: len(y)], y))),
        Graphs.pack(graphs[:seen_count], type_count),
        Graphs.pack(graphs, type_count),
        reducer.transform(x_test),
        t[len(y) :],
    )


@functools.partial(jax.jit, static_argnums=0)
def _apply_network(
    network: OutcomeNetwork, params: dict, graphs: Graphs, x: Array, t: Array
) -> tuple[Array, Array, Array]:
    return network.apply(params, graphs, x, t)


@functools.partial(jax.jit, static_argnums=0)
def _train_network(
    network: OutcomeNetwork,
    hsic_strength: float | None,
    graphs: Graphs,
    train: Dataset,
    validation: Dataset,
) -> tuple[dict, Array]:
    """Return the parameters of lowest validation error, and that error."""

    def compute_loss(params: dict, rows: Dataset, strength: float | None = None) -> Array:
        y, *embeddings = network.apply(params, graphs, rows.x, rows.t)
        penalty = 0
        if strength is not None:
            penalty = strength * _compute_hsic(*take(embeddings, slice(HSIC_ROW_COUNT)))
        return optax.squared_error(y, rows.y).mean() + penalty

    def run_step(state: TrainState, indices: Array) -> tuple[TrainState, Array]:
        loss = functools.partial(compute_loss, rows=take(train, indices), strength=hsic_strength)
        return apply_gradient_step(OPTIMISER, loss, state)

    compute_error = functools.partial(compute_loss, rows=validation)
    params = network.init(jax.random.key(0), graphs, train.x, train.t)
    final_state, _ = run_epochs(
        jax.random.split(jax.random.key(1), EPOCH_COUNT),
        init_early_stopping(TrainState(params, OPTIMISER.init(params)), compute_error),
        run_step,
        row_count=len(train.y),
        batch_size=len(train.y) // 3,
        error_fn=compute_error,
        patience=EARLY_STOPPING_EPOCHS,
    )
    return final_state.weights, compute_error(final_state.weights)


def _compute_hsic(first: Array, second: Array) -> Array:
    """Return the normalised Hilbert-Schmidt independence criterion, with Gaussian kernels."""

    def compute_centred_gram(features: Array) -> Array:
        squared_norms = jnp.sum(features**2, axis=1)
        squared_distances = (
            squared_norms[:, None] + squared_norms[None, :] - 2 * features @ features.T
        )
        bandwidth = 2 * jax.lax.stop_gradient(squared_distances.mean()) + 1e-6
        gram = jnp.exp(-squared_distances / bandwidth)
        gram -= gram.mean(axis=0, keepdims=True)
        return gram - gram.mean(axis=1, keepdims=True)

    k, m = compute_centred_gram(first), compute_centred_gram(second)
    return jnp.sum(k * m) / jnp.sqrt(jnp.sum(k * k) * jnp.sum(m * m) + 1e-12)
