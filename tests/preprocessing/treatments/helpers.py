"""Treatments and constructors that the tests of this package share."""

import networkx as nx
import pandas as pd

from cmde_jax.preprocessing.treatments.encoder import TreatmentEncoder
from cmde_jax.preprocessing.treatments.reading import infer_treatment_kind, read_treatments

R_ALANINE, S_ALANINE = "C[C@@H](N)C(=O)O", "C[C@H](N)C(=O)O"
DISTINCT_MOLECULES = [
    *("CI", "C[131I]", "C[123I]", "[13CH3]I", "[2H]CI", "[3H]CI", "[2H]C([2H])I", "[CH2]I"),
    *(R_ALANINE, S_ALANINE, "CC(N)C(=O)O", "C/C=C/C", "C/C=C\\C", "CC=CC"),
    *("C[C@H](O)[C@H](N)CC", "C[C@H](O)[C@@H](N)CC", "C[C@@H](O)[C@H](N)CC"),
    *("C[C@@H](O)[C@@H](N)CC", "C[C@H]1CC[C@H](C)CC1", "C[C@H]1CC[C@@H](C)CC1"),
    *("C[S@](=O)CC", "C[S@@](=O)CC", "CC(=O)[O-].[Na+]", "CC(=O)[O-].[K+]", "CN", "CN.Cl"),
    *("CN.Cl.Cl", "[Fe+2]", "[Fe+3]", "[CH3]", "C"),
]


def read_column(values):
    return read_treatments(values, infer_treatment_kind(values), "T")


def label_equal_rows(values):
    """Return a label for each treatment in `values`, numbered in order of first appearance."""
    return pd.factorize(read_column(values).indices)[0].tolist()


def encode_column(values):
    treatments = read_column(values)
    return TreatmentEncoder.fit(treatments, seed=0)[1][treatments.indices]


def build_path(labels, edge_attributes=None, **graph_attributes):
    graph = nx.Graph(**graph_attributes)
    graph.add_nodes_from((index, {"residue": value}) for index, value in enumerate(labels))
    nx.add_path(graph, range(len(labels)), **(edge_attributes or {}))
    return graph
