"""Tests of the graph network's invariances, its kernel and its cost."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from cmde_jax.data.graphs import Graph, Graphs
from cmde_jax.prior import GraphNetwork
from tests.problems import seeds

CAPACITY = (4, 32, 64)
GRAPH_INDICES = np.arange(3.0)[:, None]


def sample_graph(rng):
    node_count = rng.integers(2, 7)
    pairs = np.argwhere(rng.random((node_count, node_count)) < 0.4)
    nodes = rng.normal(size=(node_count, 2))
    return Graph(nodes, np.column_stack([pairs, rng.integers(2, size=len(pairs))]))


def build_network(graphs, activation="relu"):
    return GraphNetwork(activation, 2, 16, 1.3, 0.4, graphs=Graphs.pack(graphs, 2, CAPACITY))


@jax.jit
def compute_features(architecture):
    module = architecture.network()
    x = jnp.asarray(GRAPH_INDICES)
    return jax.vmap(module.apply, (None, 0))(module.init(jax.random.key(0), x[0]), x)


@given(seeds)
def test_graph_network_is_invariant_to_node_order(seed):
    rng = np.random.default_rng(seed)
    graph = sample_graph(rng)
    order = rng.permutation(len(graph.nodes))
    edges = np.column_stack([np.argsort(order)[graph.edges[:, :2]], graph.edges[:, 2]])
    features = compute_features(build_network([graph, Graph(graph.nodes[order], edges)]))
    assert_allclose(features[1], features[0], atol=1e-5)


@given(seeds)
def test_graph_network_ignores_other_graphs(seed):
    rng = np.random.default_rng(seed)
    graph = sample_graph(rng)
    expected = compute_features(build_network([graph]))[0]
    features = compute_features(build_network([sample_graph(rng), graph, sample_graph(rng)]))
    assert_allclose(features[1], expected, atol=1e-5)


@given(seeds)
def test_graph_network_depends_on_edge_types(seed):
    graph = sample_graph(np.random.default_rng(seed))
    graph = graph._replace(edges=np.vstack([graph.edges, [0, 1, 0]]))
    retyped = graph._replace(edges=graph.edges ^ np.array([0, 0, 1]))
    features = compute_features(build_network([graph, retyped]))
    assert np.abs(features[1] - features[0]).max() > 1e-4


@pytest.mark.usefixtures("float64", "lenient_ranks", "stax")
@pytest.mark.parametrize("activation", ["relu", "erf"])
def test_graph_network_kernel_matches_neural_tangents(activation):
    rng = np.random.default_rng(0)
    x = jnp.asarray(GRAPH_INDICES)

    @jax.jit
    def compute_kernels(network):
        return network.kernel(x, x), network.variance(x), network.tangents_kernel(x, x, "nngp")

    graphs = [sample_graph(rng) for _ in range(3)]
    kernel, variance, expected = compute_kernels(build_network(graphs, activation))
    assert_allclose(kernel, expected, atol=1e-6)
    assert_allclose(variance, np.diag(expected), atol=1e-6)


def test_graph_network_encodes_each_graph_once_for_all_rows():
    module = build_network([sample_graph(np.random.default_rng(0))]).network()
    weights = jax.eval_shape(module.init, jax.random.key(0), jnp.zeros(1))
    encode = jax.jit(jax.vmap(module.apply, (None, 0)))

    def count_flops(row_count):
        return encode.lower(weights, jnp.zeros((row_count, 1))).compile().cost_analysis()["flops"]

    assert count_flops(50) < 1.5 * count_flops(1)
