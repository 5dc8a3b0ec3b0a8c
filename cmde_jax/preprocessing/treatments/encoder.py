"""Encoding of doses, vectors and graphs as the standardised inputs of the default prior."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, PyTree

from cmde_jax.data.graphs import Graph, Graphs
from cmde_jax.errors import InputError
from cmde_jax.preprocessing.features.pca import PCAProjection
from cmde_jax.preprocessing.features.scaling import Scaler
from cmde_jax.preprocessing.treatments.graph_encoding import GraphEncoder
from cmde_jax.preprocessing.treatments.reading import DOSE, VECTOR, Treatments
from cmde_jax.prior import GraphNetwork

BATCH_CAPACITY = (512, 2048, 16_384)  # The graphs, nodes and edges in one call of the network.
MAX_VECTOR_LENGTH = 48  # Longer vectors are replaced by this many principal components.
GRAPH_COMPONENT_COUNT = 12  # The maximum number of components of the graph network's features.


@dataclass(frozen=True)
class DoseEncoder:
    """A map from a dose to a linear and a log-like column, invariant to its unit and offset.

    Attributes:
        minimum: The smallest dose in training.
        scale: The median distance of the other distinct doses from `minimum`.
        compression: The factor `c` in the second column, `asinh(c · z)`, where `z` is the first.
    """

    minimum: float
    scale: float
    compression: float = 3.0

    @classmethod
    def fit(cls, distinct: pd.DataFrame) -> Self:
        """Fit to the `distinct` doses, which are one column in ascending order."""
        doses = distinct.to_numpy()
        return cls(doses.min(), np.median(doses[1:] - doses.min()))

    def transform(self, doses: pd.DataFrame) -> np.ndarray:
        """Return the two columns for `doses`."""
        z = (doses.to_numpy() - self.minimum) / self.scale
        return np.hstack([z, np.arcsinh(self.compression * z)])


@dataclass(frozen=True)
class VectorEncoder:
    """A map from vectors to their standardised entries, or to principal components of those.

    Attributes:
        names: The names of the entries in training.
        scaler: The standardisation of the entries.
        pca: The projection of vectors longer than `MAX_VECTOR_LENGTH`, and otherwise None.
    """

    names: tuple[str, ...]
    scaler: Scaler
    pca: PCAProjection | None

    @classmethod
    def fit(cls, vectors: pd.DataFrame) -> Self:
        """Fit to the distinct `vectors`, which are the rows of a frame."""
        x = vectors.to_numpy()
        scaler = Scaler.fit(x)
        is_long = x.shape[1] > MAX_VECTOR_LENGTH
        pca = PCAProjection.fit(scaler.transform(x), MAX_VECTOR_LENGTH) if is_long else None
        return cls(tuple(vectors.columns), scaler, pca)

    def transform(self, vectors: pd.DataFrame) -> np.ndarray:
        """Encode `vectors`, matching entries by name if they have `names`, or else by position."""
        if vectors.shape[1] != len(self.names):
            raise InputError(
                f"A treatment is a vector of {len(self.names)} numbers, but these have "
                f"{vectors.shape[1]}. Pass one vector, or a matrix with one in each row."
            )
        if set(vectors.columns) == set(self.names):
            vectors = vectors[list(self.names)]
        z = self.scaler.transform(vectors.to_numpy())
        return z if self.pca is None else self.pca.project_on_host(z)


@dataclass(frozen=True)
class RandomGraphFeatures:
    """A map from graphs to pooled node features, and components of a random network's features.

    Attributes:
        graph_encoder: The map from graphs to node features and typed edges.
        weights: The parameters of the graph network, drawn from its prior.
        pca: The projection of the network's features.
        settings: The `activation`, `depth`, `width`, `weight_std` and `bias_std` of the network.
    """

    graph_encoder: GraphEncoder
    weights: PyTree
    pca: PCAProjection
    settings: tuple[str, int, int, float, float] = ("relu", 2, 256, 2.0, 0.5)

    @classmethod
    def fit(cls, distinct: Any, seed: int) -> tuple[Self, np.ndarray]:
        """Return the map and its output for the `distinct` graphs. `seed` draws the weights."""
        encoder = GraphEncoder.fit(distinct)
        graphs = encoder.transform(distinct)
        example = Graphs.pack(graphs[:1], len(encoder.types), BATCH_CAPACITY)
        weights = _init_network(cls.settings, jax.random.key(seed), example)
        features = _compute_features(cls.settings, weights, graphs, len(encoder.types))
        pca = PCAProjection.fit(features, GRAPH_COMPONENT_COUNT)
        columns = np.hstack([list(map(_pool_nodes, graphs)), pca.project_on_host(features)])
        return cls(encoder, weights, pca), columns

    def transform(self, distinct: Any) -> np.ndarray:
        """Return a row of features for each of the `distinct` graphs."""
        graphs = self.graph_encoder.transform(distinct)
        type_count = len(self.graph_encoder.types)
        features = _compute_features(self.settings, self.weights, graphs, type_count)
        return np.hstack([list(map(_pool_nodes, graphs)), self.pca.project_on_host(features)])


@dataclass(frozen=True)
class TreatmentEncoder:
    """A map from treatments of any kind to columns standardised over the distinct treatments.

    Attributes:
        kind: The kind of the treatments, as in `Treatments.kind`.
        feature_map: The map from treatments of that kind to unstandardised columns.
        scaler: The standardisation. The principal components of long vectors share one scale.
        decimals: The number of decimal places to which the columns are rounded.
    """

    kind: str
    feature_map: DoseEncoder | VectorEncoder | RandomGraphFeatures
    scaler: Scaler
    decimals: int = 4

    @classmethod
    def fit(cls, treatments: Treatments, seed: int) -> tuple[Self, np.ndarray]:
        """Return the encoder and the columns of `treatments.distinct`. Only graphs use `seed`."""
        kind, distinct, _ = treatments
        feature_map: DoseEncoder | VectorEncoder | RandomGraphFeatures
        if kind in (DOSE, VECTOR):
            feature_map = (DoseEncoder if kind == DOSE else VectorEncoder).fit(distinct)
            columns = feature_map.transform(distinct)
        else:
            feature_map, columns = RandomGraphFeatures.fit(distinct, seed)
        is_projected = isinstance(feature_map, VectorEncoder) and feature_map.pca is not None
        encoder = cls(kind, feature_map, Scaler.fit(columns, shared_scale=is_projected))
        return encoder, encoder._standardize_columns(columns)

    def transform(self, treatments: Treatments) -> np.ndarray:
        """Return a float32 row for each of `treatments.distinct`."""
        return self._standardize_columns(self.feature_map.transform(treatments.distinct))

    def _standardize_columns(self, columns: np.ndarray) -> np.ndarray:
        return np.round(self.scaler.transform(columns), self.decimals).astype(np.float32)


def _pool_nodes(graph: Graph) -> np.ndarray:
    """Return the mean node features of `graph`, and the dispersion and range of its log degrees."""
    degrees = np.log1p(np.bincount(graph.edges[:, 1], minlength=len(graph.nodes)))
    means = graph.nodes.mean(axis=0, dtype=np.float64)
    return np.append(means, [degrees.std(), degrees.min(), degrees.max()])


def _compute_features(
    settings: tuple, weights: PyTree, graphs: list[Graph], type_count: int
) -> np.ndarray:
    """Apply the network to `graphs` in batches, which bound the memory and share compiled code."""
    batches: list[list[Graph]] = []
    load = np.full(3, np.inf)  # The first graph then starts a batch.
    for graph in graphs:
        size = np.array([1, len(graph.nodes), len(graph.edges)])
        if np.any((load := load + size) > BATCH_CAPACITY):
            batches, load = [*batches, []], size
        batches[-1].append(graph)
    packed = (Graphs.pack(batch, type_count, BATCH_CAPACITY) for batch in batches)
    outputs = (np.asarray(_apply_network(settings, weights, union)) for union in packed)
    return np.vstack([output[: len(batch)] for output, batch in zip(outputs, batches, strict=True)])


@jax.jit(static_argnames="settings")
def _init_network(settings: tuple, key: Array, graphs: Graphs) -> PyTree:
    return GraphNetwork(*settings, graphs=graphs).network().init(key, jnp.zeros(1))


@jax.jit(static_argnames="settings")
def _apply_network(settings: tuple, weights: PyTree, graphs: Graphs) -> Float[Array, "slots _"]:
    apply: Any = GraphNetwork(*settings, graphs=graphs).network().apply
    return jax.vmap(apply, (None, 0))(weights, jnp.arange(graphs.slots, dtype=jnp.float32)[:, None])
