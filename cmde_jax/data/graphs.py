"""Graphs, and batches of graphs in flat arrays that are padded to avoid recompilation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from cmde_jax._utils.batching import pad_rows


class Graph(NamedTuple):
    """A directed graph with typed edges.

    Attributes:
        nodes: The features of each node.
        edges: The `(sender, receiver, type)` of each edge. An undirected edge is listed in both
            directions.
    """

    nodes: Float[np.ndarray, "nodes features"]
    edges: Int[np.ndarray, "edges 3"]


class Graphs(struct.PyTreeNode):
    """The disjoint union of several graphs, padded with nodes and edges of zero weight.

    Attributes:
        nodes: The features of each node.
        owners: The index of each node's graph.
        node_shares: Each node's pooling weight: one over the node count of its graph.
        edges: The `(sender, receiver, type)` of each edge, with indices into `nodes`.
        edge_shares: Each edge's aggregation weight: one over the in-degree of its receiver.
        types: The number of edge types.
        slots: The number of graphs, including padding.
    """

    nodes: Float[Array, "nodes features"]
    owners: Int[Array, " nodes"]
    node_shares: Float[Array, " nodes"]
    edges: Int[Array, "edges 3"]
    edge_shares: Float[Array, " edges"]
    types: int = struct.field(pytree_node=False)
    slots: int = struct.field(pytree_node=False)

    @classmethod
    def pack(
        cls, graphs: Sequence[Graph], types: int, room: tuple[int, int, int] = (0, 0, 0)
    ) -> "Graphs":
        """Concatenate and pad graphs. Batches of a similar total size share compiled code.

        Args:
            graphs: The graphs, which all have the same number of node features.
            types: The number of edge types.
            room: The minimum numbers of graphs, nodes and edges after padding.

        Returns:
            The padded union, in which `graphs[i]` has index `i`.

        Examples:
            >>> graph = Graph(nodes=np.eye(2), edges=np.array([[0, 1, 0], [1, 0, 0]]))
            >>> Graphs.pack([graph, graph], types=1).node_shares.tolist()
            [0.5, 0.5, 0.5, 0.5, 0.0, 0.0]
        """
        node_counts = np.array([len(graph.nodes) for graph in graphs])
        offsets = np.outer(np.cumsum(node_counts) - node_counts, [1, 1, 0])
        nodes = np.vstack([graph.nodes for graph in graphs])
        edges = np.vstack([graph.edges + offsets[index] for index, graph in enumerate(graphs)])
        graph_indices = np.repeat(np.arange(len(graphs)), node_counts)
        degrees = np.bincount(edges[:, 1], minlength=len(nodes))
        counts = len(graphs), len(nodes), len(edges)
        slot_count, node_size, edge_size = map(_compute_capacity, counts, room)
        node_arrays = pad_rows((nodes, graph_indices, 1 / node_counts[graph_indices]), node_size)
        edge_arrays = pad_rows((edges, 1 / degrees[edges[:, 1]]), edge_size)
        fields: list[Any] = [*jax.device_put(node_arrays + edge_arrays), types, slot_count]
        return cls(*fields)


def _compute_capacity(item_count: int, minimum: int) -> int:
    """Return `minimum` if `item_count` fits in it, or else the next of two sizes per doubling."""
    step = 2 ** max(item_count.bit_length() - 2, 0)
    return minimum if 0 < item_count <= minimum else max((item_count // step + 1) * step, minimum)
