"""Encoding of canonical graphs as node features and typed edges."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cmde_jax.data.graphs import Graph
from cmde_jax.errors import InputError, InputWarning
from cmde_jax.preprocessing.parsing import format_label, parse_column
from cmde_jax.preprocessing.table.encoder import CategoricalColumn, NumericColumn, TableEncoder
from cmde_jax.preprocessing.treatments.canonical import STRUCTURAL_NAMES, CanonicalGraph, is_name

MAX_CODE_COUNT = 12  # An edge attribute with more distinct integers than this is a quantity.
MAX_EDGE_TYPE_COUNT = 64  # The graph networks have weights and messages for each type.
MAX_LEVEL_COUNT = 256  # Each level of a node attribute is a column of the features.

Column = NumericColumn | CategoricalColumn
# For each attribute, its labels in training, or None if any number is valid.
Domains = dict[str, tuple[str, ...] | None]


@dataclass(frozen=True)
class EdgeEncoder:
    """A map from categorical edge attributes to edge types, and from numeric ones to node totals.

    Attributes:
        type_attributes: The attributes whose values form an edge's type.
        types: The types in training, in descending order of frequency.
        summed: The numeric attributes, which each node sums over its edges.
        squared: The attributes whose squares are also summed, to distinguish 1 and 3 from 2 and 2.
        is_qualified: Whether a type includes the attributes' names, as the values are ambiguous.
    """

    type_attributes: tuple[str, ...]
    types: tuple[str, ...]
    summed: tuple[str, ...]
    squared: tuple[str, ...] = ()
    is_qualified: bool = False

    @classmethod
    def fit(cls, graphs: list[CanonicalGraph]) -> Self:
        """Find the edge types and the numeric edge attributes of `graphs`."""
        frame = pd.DataFrame(edges := _list_edge_attributes(graphs))
        summed = tuple(sorted(frame.select_dtypes("number")))
        names = tuple(sorted(name for name in frame if name not in summed or _is_code(frame[name])))
        counts = Counter(_format_type(edge, names, is_qualified=False) for edge in edges)
        qualified_counts = Counter(_format_type(edge, names, is_qualified=True) for edge in edges)
        if is_qualified := len(qualified_counts) > len(counts):
            counts = qualified_counts
        if len(counts) > MAX_EDGE_TYPE_COUNT:
            raise InputError(
                f"The edges have {len(counts):,} types, and the limit is {MAX_EDGE_TYPE_COUNT}. "
                f"A type combines the {' and the '.join(names)}. Merge rare values, or remove one."
            )
        types = tuple(edge_type for edge_type, _ in counts.most_common()) or ("",)
        squared = tuple(name for name in summed if name not in names)
        return cls(names, types, summed, squared, is_qualified)

    def get_type(self, edge: dict[str, Any]) -> str:
        """Return the type of an edge with the attributes `edge`."""
        return _format_type(edge, self.type_attributes, self.is_qualified)

    def transform(self, graphs: list[CanonicalGraph]) -> tuple[pd.DataFrame, list[np.ndarray]]:
        """Return a table of the nodes of all `graphs`, and each graph's typed edges.

        The table has each node's attributes, its count of edges of each type but the most frequent,
        and its totals. An edge of a type that training did not have gets the most frequent type.
        """
        codes = {edge_type: code for code, edge_type in enumerate(self.types)}
        totals = [f"{edge_type} edges" for edge_type in self.types[1:]] + list(self.summed)
        totals += [f"{name} squared" for name in self.squared]
        rows, typed_edges = [], []
        for graph in graphs:
            nodes = [node | dict.fromkeys(totals, 0.0) for node in graph.nodes]
            edges = []
            for sender, receiver, edge in graph.edges:
                if code := codes.get(self.get_type(edge), 0):
                    nodes[receiver][totals[code - 1]] += 1
                for name in self.summed:
                    if isinstance(value := edge.get(name), float):
                        nodes[receiver][name] += value
                        if name in self.squared:
                            nodes[receiver][f"{name} squared"] += value**2
                edges.append((sender, receiver, code))
            rows += nodes
            typed_edges.append(np.array(edges, int).reshape(-1, 3))
        return pd.DataFrame(rows), typed_edges


@dataclass(frozen=True)
class GraphEncoder:
    """A map from graphs to arrays, which also detects attributes that training did not have.

    Attributes:
        edge_encoder: The map from edge attributes to edge types and node totals.
        node_encoder: The map from the table of nodes to their features.
        domains: The valid values of each node and edge attribute. It is None in models that were
            saved without it, which detect only unseen edge types.
        required: The node attributes that were never missing in training.
    """

    edge_encoder: EdgeEncoder
    node_encoder: TableEncoder
    domains: Domains | None = None
    required: tuple[str, ...] = ()

    @classmethod
    def fit(cls, graphs: list[CanonicalGraph]) -> Self:
        """Fit to `graphs`, ignoring the node attributes that are identifiers."""
        edge_encoder = EdgeEncoder.fit(graphs)
        nodes, _ = edge_encoder.transform(graphs)
        attributes = {name for graph in graphs for node in graph.nodes for name in node}
        attributes -= set(STRUCTURAL_NAMES)
        identifiers = {name for name in attributes if _is_node_identifier(name, graphs)}
        names = sorted(set(nodes.columns) - identifiers)
        node_encoder = TableEncoder.fit(nodes[names], tuple(names), True)
        columns = tuple(_expand_levels(column, nodes) for column in node_encoder.columns)

        numeric = (column for column in columns if isinstance(column, NumericColumn))
        quantities = (column.name for column in numeric if np.isfinite(column.scale))
        unrestricted = {*STRUCTURAL_NAMES, *identifiers, *quantities, *edge_encoder.summed}
        domains: Domains = dict.fromkeys(sorted(unrestricted))
        for name in sorted(attributes - unrestricted):
            domains[name] = _list_labels(nodes[name].dropna())
        edges = _list_edge_attributes(graphs)
        for name in edge_encoder.type_attributes:
            domains[name] = _list_labels(edge[name] for edge in edges if name in edge)
        required = sorted(name for name in attributes - identifiers if nodes[name].notna().all())
        return cls(edge_encoder, replace(node_encoder, columns=columns), domains, tuple(required))

    @property
    def types(self) -> tuple[str, ...]:
        """The edge types, indexed by the codes that `transform` returns."""
        return self.edge_encoder.types

    def transform(self, graphs: list[CanonicalGraph]) -> list[Graph]:
        """Return the node features and the typed edges of each of `graphs`."""
        nodes, edges = self.edge_encoder.transform(graphs)
        nodes = nodes.reindex(columns=list(self.node_encoder.names))
        # The caller reports an unseen value, through `describe_unseen`.
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            features = self.node_encoder.read_frame(nodes)[:]
        ends = np.cumsum([len(graph.nodes) for graph in graphs])
        return list(map(Graph, np.split(features, ends[:-1]), edges))

    def describe_unseen(self, graph: CanonicalGraph) -> str | None:
        """Return a phrase for the first property of `graph` that has no encoding, if any."""
        return next(self._iterate_unseen(graph), None)

    def _iterate_unseen(self, graph: CanonicalGraph) -> Iterator[str]:
        edges = _list_edge_attributes([graph])
        if self.domains is not None:
            for index, attributes in enumerate(graph.nodes + edges):
                for name, value in attributes.items():
                    domain = self.domains.get(name, ())
                    if domain is not None and format_label(value) not in domain:
                        yield f"has the {name} {format_label(value)!r}"
                required = self.required if index < len(graph.nodes) else ()
                yield from (f"lacks the {name}" for name in required if name not in attributes)
        for edge in edges:
            if (edge_type := self.edge_encoder.get_type(edge)) not in self.types:
                yield f"has an edge of type {edge_type!r}"
            for name in self.edge_encoder.summed:
                if isinstance(edge.get(name), str):
                    yield f"has text in the {name}"


def _list_edge_attributes(graphs: list[CanonicalGraph]) -> list[dict[str, Any]]:
    return [attributes for graph in graphs for *_, attributes in graph.edges]


def _list_labels(values: Iterable[Any]) -> tuple[str, ...]:
    """Return the sorted distinct labels of an attribute's non-missing `values`."""
    return tuple(sorted(set(map(format_label, set(values)))))


def _format_type(edge: dict[str, Any], names: tuple[str, ...], is_qualified: bool) -> str:
    """Join the values of the attributes `names` on `edge`, as `name=value` if `is_qualified`."""
    present = (name for name in names if name in edge)
    return " ".join(f"{name}=" * is_qualified + format_label(edge[name]) for name in present)


def _expand_levels(column: Column, nodes: pd.DataFrame) -> Column:
    """Return `column` with an indicator for each level that `TableEncoder.fit` pooled."""
    if isinstance(column, NumericColumn) or len(column.other_levels) <= 1:
        return column
    if (level_count := len(column.all_levels)) > MAX_LEVEL_COUNT:
        raise InputError(
            f"The {column.name} has {level_count:,} values, and the limit is {MAX_LEVEL_COUNT}. "
            "Merge rare values, replace them with vectors, or remove the attribute."
        )
    fractions = np.bincount(column.read(nodes[column.name]), minlength=level_count) / len(nodes)
    return CategoricalColumn(column.name, column.all_levels, tuple(fractions), ())


def _is_code(values: pd.Series) -> bool:
    """Return whether an edge attribute has a few integer `values`, and is not named `weight`."""
    is_discrete = (values.dropna() % 1 == 0).all() and values.nunique() <= MAX_CODE_COUNT
    return is_discrete and not values.name.endswith(" weight")


def _is_node_identifier(name: str, graphs: list[CanonicalGraph]) -> bool:
    """Return whether the attribute `name` identifies the nodes, rather than describes them.

    Its values must be text or integers that are nearly unique: within the largest graph if it is
    called `id`, `name` or the like, and otherwise, for text only, across all `graphs`.
    """
    scope = [max(graphs, key=lambda graph: len(graph.nodes))] if is_name(name) else graphs
    values = [node.get(name) for graph in scope for node in graph.nodes]
    distinct = list({value for value in values if value is not None})
    if len(distinct) <= max(0.8 * len(values), 8):
        return False
    if parse_column(pd.Series(distinct, dtype=object)).unparsed.size:
        return True
    return is_name(name) and all(isinstance(value, str) or value % 1 == 0 for value in distinct)
