"""Parsing of structured treatments into the distinct treatments and each row's index among them."""

from collections import defaultdict
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.preprocessing.containers import to_frame
from cmde_jax.preprocessing.parsing import parse_column, reject_rows, to_numbers
from cmde_jax.preprocessing.treatments.canonical import canonicalize_graph, merge_copies
from cmde_jax.preprocessing.treatments.molecules import build_molecule_graph

DOSE, VECTOR, GRAPH, MOLECULE = "dose", "vector", "graph", "smiles"


class Treatments(NamedTuple):
    """The treatments of a set of rows.

    Attributes:
        kind: One of `DOSE`, `VECTOR`, `GRAPH` and `MOLECULE`.
        distinct: A frame of doses or vectors, or a list of `CanonicalGraph`. It is sorted by value
            or by key, so it does not depend on the order of the rows.
        indices: Each row's index in `distinct`.
    """

    kind: str
    distinct: Any
    indices: np.ndarray


def infer_treatment_kind(T: Any) -> str:
    """Return the kind of the treatments in `T`, which holds one for each row."""
    items = _to_pandas(T, "T", expects_vectors=False)
    if isinstance(items, pd.DataFrame):
        return VECTOR
    if any(isinstance(item, nx.Graph) for item in items):
        return GRAPH
    # An object, such as an RDKit molecule, counts as unparsed text.
    scalars = items.map(lambda item: item if pd.api.types.is_scalar(item) else "x")
    numbers, unparsed, _ = parse_column(scalars)
    return MOLECULE if len(unparsed) > np.isfinite(numbers).sum() else DOSE


def read_treatments(values: Any, kind: str, name: str) -> Treatments:
    """Parse treatments, and merge those that are equal in any notation.

    Args:
        values: One treatment, or a sequence of them.
        kind: The expected kind of every treatment.
        name: The name of `values` in error messages.

    >>> read_treatments([2.5, 1, "2.5"], DOSE, "T").indices.tolist()
    [1, 0, 1]
    """
    items = _to_pandas(values, name, expects_vectors=kind == VECTOR)
    if len(items) == 0:
        raise InputError(f"{name} holds no treatments. Pass at least one.")
    if kind in (GRAPH, MOLECULE) and isinstance(items, pd.Series):
        _check_not_missing([pd.isna(item) is True or item == "" for item in items], name)
    has_other_kind = any(isinstance(item, nx.Graph) != (kind == GRAPH) for item in items)
    if has_other_kind or isinstance(items, pd.DataFrame) != (kind == VECTOR):
        raise InputError(f"Every treatment in {name} must be of one kind, which here is {kind!r}.")
    if kind in (GRAPH, MOLECULE):
        return _read_graphs(items, kind, name)
    frame = pd.DataFrame(items)
    numbers = np.column_stack([to_numbers(column, name) for _, column in frame.items()])
    _check_not_missing(np.isnan(numbers).any(axis=1), name)
    distinct, indices = np.unique(numbers + 0.0, axis=0, return_inverse=True)  # -0.0 becomes 0.0.
    return Treatments(kind, pd.DataFrame(distinct, columns=frame.columns.map(str)), indices)


def _read_graphs(items: pd.Series, kind: str, name: str) -> Treatments:
    """Parse graphs or molecules. A repeated string or object is canonicalised only once."""
    identities = [item if isinstance(item, str) else id(item) for item in items]
    keys = {}
    copies = defaultdict(list)
    for row, (identity, item) in enumerate(zip(identities, items, strict=True), start=1):
        if identity not in keys:
            source = f"Row {row:,} of {name} (counting from 1)" if len(items) > 1 else name
            raw_graph = item if kind == GRAPH else build_molecule_graph(item, source)
            graph = canonicalize_graph(raw_graph, source)
            keys[identity] = graph.key
            copies[graph.key].append(graph)
    indices, distinct = pd.factorize(pd.Series(map(keys.get, identities), dtype=object), sort=True)
    return Treatments(kind, [merge_copies(copies[key]) for key in distinct], indices)


def _to_pandas(values: Any, name: str, expects_vectors: bool) -> pd.Series | pd.DataFrame:
    """Return a frame with a vector in each row, or a series of treatments of any other kind.

    With `expects_vectors`, a flat sequence is one vector, rather than a dose for each row.
    """
    if values is None:
        raise InputError(f"{name} is needed: pass one treatment, or one for each row.")
    if isinstance(values, nx.Graph | str) or not np.iterable(values):
        values = [values]
    if not hasattr(values, "shape") or len(values.shape) == 1:
        items = values.tolist() if hasattr(values, "tolist") else values
        items = [np.asarray(item).tolist() if hasattr(item, "shape") else item for item in items]
        if not (items and isinstance(items[0], list | tuple)):
            if not (expects_vectors and items):
                return pd.Series(items, dtype=object)
            names = values.index if isinstance(values, pd.Series) else None
            return pd.DataFrame([items], columns=names)
        if len(shapes := sorted({np.shape(item) for item in items})) > 1:
            message = f"The vectors in {name} differ in length: {shapes[:2]}. Use one length."
            raise InputError(message)
        values = np.array(items)
    frame = to_frame(values, name)
    return frame if frame.shape[1] > 1 else frame.iloc[:, 0]


def _check_not_missing(is_missing: np.ndarray | list[bool], name: str) -> None:
    reject_rows(is_missing, f"{name} is missing", "Drop those rows, or give them a value.")
