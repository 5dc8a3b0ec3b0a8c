"""Tests of the invariances of the treatment encoder."""

from dataclasses import replace

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cmde_jax.preprocessing.treatments.encoder import TreatmentEncoder
from cmde_jax.preprocessing.treatments.reading import read_treatments
from tests.preprocessing.treatments.helpers import DISTINCT_MOLECULES, encode_column, read_column

GRAPHS = [nx.gnp_random_graph(size, 0.3, seed=size) for size in range(5, 25)]
MIXED_SIZE_GRAPHS = [nx.empty_graph(1), *map(nx.path_graph, range(200, 212))]  # Two batches.


@pytest.fixture(scope="module")
def graph_encoder():
    return TreatmentEncoder.fit(read_column(GRAPHS), seed=0)[0]


def transform_column(encoder, values):
    treatments = read_column(values)
    return encoder.transform(treatments)[treatments.indices]


@pytest.mark.parametrize("kind", ["dose", "vector", "smiles", "graph"])
def test_treatment_encoder_is_invariant_to_row_order(kind):
    rng = np.random.default_rng(0)
    graphs = [nx.gnp_random_graph(size, 0.4, seed=size) for size in range(4, 10)]
    graphs += [nx.cycle_graph(rng.permutation(7).tolist()) for _ in range(3)]
    graphs += [nx.from_edgelist(rng.permutation(nx.petersen_graph().edges)) for _ in range(3)]
    values = {
        "dose": rng.normal(size=30).round(1).tolist(),
        "vector": rng.normal(size=(30, 60)).tolist(),
        "smiles": [*DISTINCT_MOLECULES, "C1CCC2CCCCC2C1", "C12CCCCC1CCCC2", "IC"],
        "graph": graphs,
    }[kind]
    assert_array_equal(encode_column(values[::-1])[::-1], encode_column(values))


@pytest.mark.parametrize("length", [3, 60])
def test_treatment_encoder_is_invariant_to_units_and_order_of_vector_entries(length):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, length))).add_prefix("v")
    expected = TreatmentEncoder.fit(read_column(frame), seed=0)[1]
    frame["v1"] *= 1e4
    encoder, columns = TreatmentEncoder.fit(treatments := read_column(frame), seed=0)
    assert_allclose(columns, expected, atol=1e-2)
    reversed_row = read_treatments(frame.iloc[7, ::-1], "vector", "T1")
    assert_allclose(encoder.transform(reversed_row)[0], columns[treatments.indices[7]], atol=1e-3)


def test_treatment_encoder_is_invariant_to_node_names(graph_encoder):
    renamed = nx.Graph()
    renamed.add_nodes_from(f"n{node}" for node in reversed(list(GRAPHS[3])))
    renamed.add_edges_from((f"n{v}", f"n{u}") for u, v in GRAPHS[3].edges)
    columns = transform_column(graph_encoder, [renamed])
    assert_allclose(columns[0], encode_column(GRAPHS)[3], atol=1e-3)


def test_treatment_encoder_is_invariant_to_batching_of_graphs(graph_encoder):
    columns = transform_column(graph_encoder, MIXED_SIZE_GRAPHS)
    assert np.isfinite(columns).all()
    expected = np.vstack([transform_column(graph_encoder, [graph]) for graph in MIXED_SIZE_GRAPHS])
    assert_allclose(columns, expected, atol=1e-3)


def test_treatment_encoder_compiles_nothing_for_new_graph_sizes(graph_encoder):
    def record_compilation(event, *_, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            compilations.append(details)

    compilations = []
    jax.monitoring.register_event_duration_secs_listener(record_compilation)
    try:
        transform_column(graph_encoder, [nx.path_graph(2), *map(nx.path_graph, range(300, 308))])
        assert compilations == []
        jax.jit(lambda x: x + 1)(1.0)  # A positive control of the listener.
        assert len(compilations) == 1
    finally:
        jax.monitoring.unregister_event_duration_listener(record_compilation)


def test_random_graph_features_use_stored_network_settings(graph_encoder):
    features = graph_encoder.feature_map
    distinct = read_column(GRAPHS).distinct
    modified = replace(features, settings=("erf", *features.settings[1:]))
    assert np.abs(modified.transform(distinct) - features.transform(distinct)).max() > 0.1


def test_dose_encoder_uses_stored_compression():
    doses = read_column([10, 12, 14, 16])
    encoder = replace(TreatmentEncoder.fit(doses, seed=0)[0].feature_map, compression=1.0)
    z = np.array([0, 0.5, 1, 1.5])
    assert_allclose(encoder.transform(doses.distinct), np.column_stack([z, np.arcsinh(z)]))
