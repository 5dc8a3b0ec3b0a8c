"""Tests of the encoding of graphs as arrays, and of the detection of unseen attributes."""

from dataclasses import replace

import networkx as nx
import pytest
from numpy.testing import assert_array_equal

from cmde_jax import InputError
from cmde_jax.preprocessing.treatments.graph_encoding import GraphEncoder
from tests.preprocessing.treatments.helpers import R_ALANINE, build_path, read_column

WORDS = [first + second + "x" for first in "bcdfghjklm" for second in "bcdfghjklm"]


def fit_encoder(values):
    return GraphEncoder.fit(read_column(values).distinct)


def describe_unseen(encoder, value):
    return encoder.describe_unseen(*read_column([value]).distinct)


def count_encodings(values):
    distinct = read_column(values).distinct
    return len({graph.nodes.tobytes() for graph in GraphEncoder.fit(distinct).transform(distinct)})


def build_cycle(colour, bond):
    graph = nx.cycle_graph(4)
    nx.set_node_attributes(graph, {node: {"colour": colour, "xy": [node, 1.5]} for node in graph})
    nx.set_edge_attributes(graph, bond, "bond")
    return graph


def test_graph_encoder_maps_attributes_to_features_and_edge_types():
    graphs = [build_cycle("red", "weak"), build_cycle("blue", "weak"), build_cycle("red", "strong")]
    encoder = fit_encoder(graphs)
    assert encoder.types == ("weak", "strong")
    encoded = encoder.transform(read_column(graphs).distinct)
    assert len({graph.nodes.sum(axis=0).tobytes() for graph in encoded}) == 3
    assert "edge attribute bond 'odd'" in describe_unseen(encoder, build_cycle("red", "odd"))


def test_graph_encoder_sums_edge_weights():
    encoder = fit_encoder([nx.Graph([(0, 1, {"weight": weight})]) for weight in (1, 2.5, None)])
    assert (encoder.types, encoder.edge_encoder.summed) == (("",), ("edge attribute weight",))


def test_graph_encoder_distinguishes_edge_weights_with_equal_sums():
    cycles = [nx.cycle_graph(4), nx.cycle_graph(4)]
    nx.set_edge_attributes(cycles[0], 2, "weight")
    nx.set_edge_attributes(cycles[1], {(0, 1): 1, (1, 2): 3, (2, 3): 1, (3, 0): 3}, "weight")
    assert count_encodings(cycles) == 2


def test_graph_encoder_ignores_node_identifiers():
    graphs = [nx.path_graph(size) for size in range(10, 15)]
    for graph in graphs:
        nx.set_node_attributes(graph, {node: {"id": node, "odd": node % 2} for node in graph})
    names = fit_encoder(graphs).node_encoder.names
    assert [name for name in names if "attribute" in name] == ["node attribute odd"]


def test_graph_encoder_keeps_every_edge_type_and_node_level():
    assert count_encodings([build_path("AA", {"bond": word}) for word in WORDS[:30]]) == 30
    assert count_encodings([build_path([word] * 2) for word in WORDS]) == 100
    assert count_encodings([build_path("ACDEFGHIKL"), build_path("ACDEFGHIKM")]) == 2
    assert count_encodings([build_path("AA", {name: "yes"}) for name in ("binds", "blocks")]) == 2


def test_graph_encoder_rejects_too_many_edge_types():
    with pytest.raises(InputError, match="100 types, and the limit is 64"):
        fit_encoder([build_path("AA", {"bond": word}) for word in WORDS])


@pytest.mark.parametrize(
    ("smiles", "message"),
    [
        ("C[131I]", "isotope 'isotope I131'"),
        (R_ALANINE, "chirality 'configuration R'"),
        ("C/C=C/C", "bond_stereo 'configuration E'"),
        ("CC[O-]", "charge '-1'"),
        ("CBr", "element 'element Br'"),
        ("CC#N", "bond 'TRIPLE'"),
    ],
)
def test_describe_unseen_detects_new_atoms_and_bonds(smiles, message):
    encoder = fit_encoder(["CI", "CC(N)C(=O)O", "CC=CC"])
    assert describe_unseen(encoder, "CCCO") is None
    assert message in describe_unseen(encoder, smiles)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (build_path("AB", {"bond": "weak"}), "has the node attribute residue 'B'"),
        (build_path([None, None], {"bond": "weak"}), "lacks the node attribute residue"),
        (build_path("AA", {"bond": "weak", "weight": 2}), "has the edge attribute weight '2'"),
        (build_path("AA"), "has an edge of type ''"),
    ],
)
def test_describe_unseen_detects_changes_to_constant_attributes(graph, message):
    encoder = fit_encoder([build_path("A" * size, {"bond": "weak"}) for size in (2, 3)])
    assert describe_unseen(encoder, graph) == message


def test_describe_unseen_without_domains_detects_only_edge_types():
    encoder = replace(fit_encoder(["CI", "CCO"]), domains=None)
    first, second = encoder.transform(read_column(["CI", "C[131I]"]).distinct)
    assert_array_equal(first.nodes.sum(axis=0), second.nodes.sum(axis=0))
    assert describe_unseen(encoder, "C[131I]") is None
    assert "'DOUBLE'" in describe_unseen(encoder, "C=O")
