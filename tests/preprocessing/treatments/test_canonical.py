"""Tests that graphs are merged if they are equal, and otherwise distinguished or rejected."""

import networkx as nx
import numpy as np
import pytest

from cmde_jax import InputError
from tests.preprocessing.treatments.helpers import build_path, label_equal_rows, read_column


def test_graph_hash_depends_on_edge_direction():
    inward, outward = nx.DiGraph([(1, 0), (2, 0)]), nx.DiGraph([(0, 1), (0, 2)])
    assert label_equal_rows([inward, outward, inward.copy()]) == [0, 1, 0]


def test_graph_hash_pairs_edge_labels_with_neighbours():
    assert label_equal_rows(["C1=CN=N1", "C1=NN=C1"]) == [0, 1]


def test_graph_hash_ignores_numeric_type():
    weights = 1, 1.0, np.float32(1), 2.5, None
    graphs = [nx.Graph([(0, 1, {"weight": weight})]) for weight in weights]
    assert label_equal_rows(graphs) == [0, 0, 0, 1, 2]


def test_merge_copies_ignores_graph_names():
    assert label_equal_rows([build_path("AB", name="x"), build_path("AB", name="y")]) == [0, 0]


@pytest.mark.parametrize(
    ("graphs", "message"),
    [
        ([build_path("AB", dose=1), build_path("AB", dose=2)], "graph-level attribute 'dose'"),
        (
            [build_path("A" * index + "B" + "A" * (80 - index)) for index in (39, 40)],
            "Row 1 .* Row 2 .* features are equal",
        ),
    ],
)
def test_merge_copies_rejects_different_graphs_with_equal_features(graphs, message):
    with pytest.raises(InputError, match=message):
        read_column(graphs)


@pytest.mark.parametrize(
    ("graph", "message"), [(nx.Graph(), "has 0 nodes"), (nx.MultiGraph([(0, 1)]), "multigraph")]
)
def test_canonicalize_graph_rejects_unsupported_graphs(graph, message):
    with pytest.raises(InputError, match=f"Row 2 .* {message}"):
        read_column([nx.path_graph(2), graph])
