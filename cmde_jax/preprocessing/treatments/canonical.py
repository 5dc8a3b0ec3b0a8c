"""A canonical form of a networkx graph, independent of the names and the order of its nodes."""

import hashlib
import itertools
import numbers
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from cmde_jax.errors import InputError

MAX_NODE_COUNT = 2000  # Bounds the dense eigendecomposition of each graph's adjacency matrix.
HASH_ROUND_COUNT = 3  # One more than the depth of the graph networks.
# Unlike a table's identifier pattern, this matches `name`, and `index` or `key` in a longer name.
NAME_PATTERN = re.compile(r"(?i:(^|[\W_])(id|name|index|key)([\W_]|$))|[a-z](Id|ID|Name)$")
# Saved models refer to these attributes by name, so a changed definition needs a new name.
STRUCTURAL_NAMES = ("degree", "size", "walk 2", "walk 3", "walk 4", "walk 5", "lazy 8", "lazy 32")

Attributes = dict[str, Any]
Edge = tuple[int, int, Attributes]  # The sender's index, the receiver's index and the attributes.


class CanonicalGraph(NamedTuple):
    """A graph whose nodes are sorted by their Weisfeiler-Lehman hashes.

    Attributes:
        key: The concatenated hashes, which are equal for isomorphic graphs.
        nodes: The attributes of each node, including those in `STRUCTURAL_NAMES`.
        edges: Both directions of each edge, sorted by sender and receiver.
        source: The graph's location in the input, for error messages.
        metadata: The graph-level attributes, which are not features.
    """

    key: str
    nodes: list[Attributes]
    edges: list[Edge]
    source: str
    metadata: Attributes


def canonicalize_graph(graph: nx.Graph, source: str) -> CanonicalGraph:
    """Return the canonical form of `graph`. `source` identifies it in error messages."""
    if not 0 < len(graph) <= MAX_NODE_COUNT:
        raise InputError(
            f"{source} has {len(graph):,} nodes, and a graph must have 1 to {MAX_NODE_COUNT:,}. "
            "Give 'no treatment' a single node, and pass embeddings of larger graphs as vectors."
        )
    if graph.is_multigraph():
        raise InputError(f"{source} is a multigraph. Merge its parallel edges with networkx.Graph.")
    index = dict(zip(graph, itertools.count()))
    edges = [(index[u], index[v], _flatten_data(data, "edge")) for u, v, data in graph.edges.data()]
    reverse_label = {"direction": "back"} if graph.is_directed() else {}
    edges += [(v, u, attributes | reverse_label) for u, v, attributes in edges if u != v]
    nodes = _compute_structural_attributes(len(graph), edges)
    for node, data in zip(nodes, graph.nodes.values(), strict=True):
        node.update(_flatten_data(data, "node"))
    hashes = next(itertools.islice(_refine_hashes(nodes, edges), HASH_ROUND_COUNT, None))
    order = sorted(range(len(nodes)), key=hashes.__getitem__)
    ranks = np.argsort(order).tolist()
    edges = sorted(((ranks[u], ranks[v], data) for u, v, data in edges), key=lambda edge: edge[:2])
    scalars = [(str(k), v) for k, v in graph.graph.items() if isinstance(v, str | numbers.Real)]
    metadata = {name: value for name, value in scalars if not (pd.isna(value) or is_name(name))}
    nodes = [nodes[node_index] for node_index in order]
    return CanonicalGraph("".join(sorted(hashes)), nodes, edges, source, metadata)


def is_name(attribute: str) -> bool:
    """Return whether `attribute` is called `name`, `id` or the like."""
    return NAME_PATTERN.search(attribute) is not None


def merge_copies(copies: list[CanonicalGraph]) -> CanonicalGraph:
    """Return one of `copies`, which have equal keys, selected independently of their order.

    Raises:
        InputError: If the graphs differ in a way that their features cannot express.
    """
    first = copies[0]
    for copy in copies:
        if differences := first.metadata.items() ^ copy.metadata.items():
            raise InputError(
                f"{first.source} and {copy.source} differ only in the graph-level attribute "
                f"{min(differences, key=repr)[0]!r}, which is not a feature. Set it on every node, "
                "or delete it."
            )
    layouts = {_format_edges(copy.edges): copy for copy in reversed(copies)}
    if len(layouts) > 1:
        variants = list({_compute_stable_hash(copy): copy for copy in layouts.values()}.values())
        if len(variants) > 1:
            raise InputError(
                f"{variants[1].source} and {variants[0].source} differ only in the arrangement of "
                f"parts more than {HASH_ROUND_COUNT} edges apart, so their features are equal. "
                "Leave one out, or pass the treatments as vectors of descriptors."
            )
    return layouts[min(layouts)]


def _format_edges(edges: list[Edge]) -> str:
    return repr([(u, v, sorted(attributes.items())) for u, v, attributes in edges])


def _compute_stable_hash(graph: CanonicalGraph) -> str:
    """Return the hash of `graph` after the first round that splits no class of nodes."""
    rounds = itertools.pairwise(_refine_hashes(graph.nodes, graph.edges))
    return "".join(sorted(next(new for old, new in rounds if len(set(new)) == len(set(old)))))


def _refine_hashes(nodes: list[Attributes], edges: list[Edge]) -> Iterator[list[str]]:
    """Yield the node hashes after 0, 1, 2, ... Weisfeiler-Lehman rounds.

    The implementation in networkx is unsuitable, as it ties no label to an edge's direction.
    """
    states: list[Any] = [sorted(node.items()) for node in nodes]
    labels = [repr(sorted(attributes.items())) for *_, attributes in edges]
    while True:
        texts = (repr(state).encode() for state in states)
        yield (hashes := [hashlib.blake2b(text, digest_size=8).hexdigest() for text in texts])
        messages: list[list[str]] = [[] for _ in nodes]
        for (sender, receiver, _), label in zip(edges, labels, strict=True):
            messages[receiver].append(label + hashes[sender])
        states = list(zip(hashes, map(sorted, messages), strict=True))


def _compute_structural_attributes(node_count: int, edges: list[Edge]) -> list[Attributes]:
    """Return the attributes in `STRUCTURAL_NAMES` for each node.

    They are logarithms of the node's degree, of the graph's size, and of the probabilities that a
    simple and a lazy random walk return to the node after a number of steps. Rounding makes them
    independent of the order of the nodes.
    """
    adjacency = np.zeros((node_count, node_count))
    adjacency[[edge[0] for edge in edges], [edge[1] for edge in edges]] = 1
    degrees = adjacency.sum(axis=1)
    roots = np.sqrt(np.maximum(degrees, 1))
    eigenvalues, eigenvectors = np.linalg.eigh(adjacency / np.outer(roots, roots))
    simple = eigenvectors**2 @ eigenvalues[:, None] ** np.array([[2, 3, 4, 5]])
    lazy = eigenvectors**2 @ ((1 + eigenvalues[:, None]) / 2) ** np.array([[8, 32]])
    sizes = np.full(node_count, np.log(node_count))
    rows = np.column_stack([np.log1p(degrees), sizes, np.log(simple + 0.02), np.log(lazy + 1e-4)])
    # Adding 0 converts -0.0, which would hash differently, to 0.0.
    return [dict(zip(STRUCTURAL_NAMES, row, strict=True)) for row in (rows.round(4) + 0).tolist()]


def _flatten_data(data: dict[Any, Any], prefix: str) -> Attributes:
    """Return the non-missing attributes in `data` as floats and strings, splitting vectors."""
    flat: Attributes = {}
    for name, value in data.items():
        entries = [value] if isinstance(value, str | int | float) else np.ravel(value).tolist()
        for index, entry in enumerate(entries):
            if not pd.isna(entry):
                key = f"{prefix} attribute {name}" + f"[{index}]" * (len(entries) > 1)
                flat[key] = float(entry) if isinstance(entry, numbers.Real) else str(entry)
    return flat
