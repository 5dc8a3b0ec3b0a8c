"""The graph network architecture, for treatments that are graphs."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from cmde_jax.data.dataset import OtherRows, Row, Rows
from cmde_jax.data.graphs import Graphs
from cmde_jax.prior.activations import ACTIVATIONS
from cmde_jax.prior.architectures import KernelMatrix, Layered
from cmde_jax.prior.layers import apply_linear
from cmde_jax.prior.tangents import Limit, StaxLayer, compute_stax_kernel, load_stax


class GraphNetwork(Layered):
    """A graph network of `depth` message-passing rounds and mean pooling, invariant to node order.

    Each round concatenates a node's state with the mean state of its neighbours, split by edge
    type. `view` must select one column, which holds an index into `graphs`. The graphs do not
    depend on the row, so a `vmap` over rows encodes each graph once. The memory of the kernel is
    quadratic in the total node count. The attributes of `Dense` apply too.

    Attributes:
        graphs: All graphs that a row can refer to.
    """

    graphs: Graphs = struct.field(kw_only=True)

    def features(self, x: Row) -> Float[Array, " features"]:
        return self.encode()[self.inputs(x[None])[0]]

    def encode(self) -> Float[Array, "slots features"]:
        """Compute the features of all graphs. Like `features`, this method declares flax layers.

        Returns:
            One row for each slot of `graphs`.
        """
        h = self.graphs.nodes
        for _ in range(self.depth):
            h = jnp.hstack([h, self._aggregate(h).reshape(len(h), -1)])
            h = ACTIVATIONS[self.activation].function(apply_linear(self.scaled(h), self.width))
        return self.scaled(self._pool(h))

    def inputs(self, x: Rows) -> Int[Array, " rows"]:
        return jnp.squeeze(self.view(x), 1).astype(int)

    def pairwise(self, u: Int[Array, " rows"], v: Int[Array, " other_rows"]) -> KernelMatrix:
        dual, nodes = ACTIVATIONS[self.activation].dual, self.graphs.nodes
        if dual is None:
            return self._compute_stax_kernel("nngp")[u][:, v]
        # `c` is the covariance between all pairs of nodes.
        c = jnp.matmul(nodes, nodes.T, precision="highest") / nodes.shape[1]
        for _ in range(self.depth):
            left_aggregated = self._aggregate(c)
            for edge_type in range(self.graphs.types):
                c += self._aggregate(left_aggregated[:, edge_type].T)[:, edge_type]
            c = self.moment(c / (1 + self.graphs.types))
            c = dual(c, jnp.diag(c)[:, None], jnp.diag(c)[None, :])
        return self._pool(self._pool(self.moment(c)).T)[u][:, v]

    def variance(self, x: Rows) -> Float[Array, " rows"]:
        graph_indices = jnp.arange(self.graphs.slots)
        return jnp.diag(self.pairwise(graph_indices, graph_indices))[self.inputs(x)]

    def tangents_kernel(self, x1: Rows, x2: OtherRows, limit: Limit) -> KernelMatrix:
        return self._compute_stax_kernel(limit)[self.inputs(x1)][:, self.inputs(x2)]

    def stax_layer(self) -> StaxLayer:
        """Build the network in neural-tangents, without the pooling.

        Returns:
            A layer from the nodes of the disjoint union of `graphs` to one output for each node.
        """
        stax = load_stax()
        branch_count = 1 + self.graphs.types
        stds = self.weight_std, self.bias_std
        dense = stax.Dense(self.width, *(std / branch_count**0.5 for std in stds))
        adjacency = self._aggregate(jnp.eye(len(self.graphs.nodes), dtype=self.graphs.nodes.dtype))
        neighbours = [
            stax.serial(_bind_pattern(stax.Aggregate(1, 0, -1), pattern[None]), dense)
            for pattern in adjacency.transpose(1, 2, 0)
        ]
        linear = stax.FanOut(branch_count), stax.parallel(dense, *neighbours), stax.FanInSum()
        activation = ACTIVATIONS[self.activation].build_layer(stax)
        return stax.serial(*[*linear, activation] * self.depth, stax.Dense(1, *stds))

    def _compute_stax_kernel(self, limit: Limit) -> Float[Array, "slots slots"]:
        """Return the kernel between all pairs of graphs, from neural-tangents."""
        nodes = self.graphs.nodes[None]
        kernel = compute_stax_kernel(self.stax_layer, nodes, nodes, limit, diagonal_spatial=False)
        return self._pool(self._pool(kernel[0, 0]).T)

    def _aggregate(self, h: Float[Array, "nodes k"]) -> Float[Array, "nodes types k"]:
        """Return the mean of `h` over each node's neighbours, split into a term per edge type."""
        (senders, receivers, edge_types), type_count = self.graphs.edges.T, self.graphs.types
        messages = h[senders] * self.graphs.edge_shares[:, None]
        segments = receivers * type_count + edge_types
        sums = jax.ops.segment_sum(messages, segments, len(h) * type_count)
        return sums.reshape(len(h), type_count, -1)

    def _pool(self, h: Float[Array, "nodes k"]) -> Float[Array, "slots k"]:
        """Return the mean of `h` over the nodes of each graph."""
        graphs = self.graphs
        return jax.ops.segment_sum(h * graphs.node_shares[:, None], graphs.owners, graphs.slots)


def _bind_pattern(aggregate: StaxLayer, pattern: Float[Array, "1 nodes nodes"]) -> StaxLayer:
    """Return the layer `aggregate` with its adjacency matrix fixed to `pattern`.

    neural-tangents passes the same pattern to every `Aggregate`, but each edge type needs its own.
    """
    init_fn, apply_fn, kernel_fn = aggregate

    @functools.wraps(kernel_fn)
    def bound_kernel_fn(*args: Any, **kwargs: Any) -> Any:
        return kernel_fn(*args, **kwargs | {"pattern": (pattern, pattern)})

    return init_fn, apply_fn, bound_kernel_fn
