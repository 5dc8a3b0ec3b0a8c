"""Splitting of the argument `X` into a table and named modalities: images and embeddings."""

from collections.abc import Container, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.preprocessing.containers import get_index, validate_alignment
from cmde_jax.preprocessing.modalities.images import is_image
from cmde_jax.preprocessing.parsing import reject_rows

TABLE, IMAGE = "table", "image"  # The keys of `X` that have a fixed meaning.


class Modality(NamedTuple):
    """An entry of `X` that holds images or an embedding.

    Attributes:
        name: The entry's key.
        values: The entry as the user passed it. It is parsed only if the model uses it.
        is_image: Whether `values` holds images, rather than an embedding.
    """

    name: str
    values: Any
    is_image: bool

    def read_embedding(self) -> np.ndarray:
        """Return `values` as a matrix. Named columns are sorted, so their order is irrelevant."""
        values = self.values
        if isinstance(values, pd.DataFrame) and all(isinstance(name, str) for name in values):
            values = values.sort_index(axis="columns")
        try:
            vectors = np.array(values if _count_axes(values) > 1 else list(values), float)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self.name!r} is read as an embedding, so it must hold the same count of numbers "
                f"in every row ({error}). Pass other columns as {TABLE!r}."
            ) from error
        problem = f"{self.name!r} has missing or infinite values"
        reject_rows(~np.isfinite(vectors).all(axis=1), problem, "Fill them, or drop the rows.")
        return vectors


def split_modalities(X: Any, embeddings: Container[str] = ()) -> tuple[Any, list[Modality]]:
    """Return the table in `X`, and its modalities sorted by name.

    The table is `X["table"]`, or else the entries that are single columns. If there are only
    modalities, it has their rows and no columns. The entries in `embeddings` are never images.

    >>> table, [modality] = split_modalities({"age": [30, 40], "text": np.eye(2)})
    >>> table, modality.name
    ({'age': [30, 40]}, 'text')
    """
    if not isinstance(X, Mapping):
        return split_modalities({IMAGE: X}) if contains_images(X) else (X, [])
    table, columns, modalities = None, {}, []
    for name, values in X.items():
        has_images = name not in embeddings and (name == IMAGE or contains_images(values))
        if has_images and (isinstance(values, str) or not hasattr(values, "__len__")):
            raise InputError(
                f"X[{name!r}] must hold an image for each row, but it is a "
                f"{type(values).__name__}. Pass one image as [image]."
            )
        if name == TABLE and (values is None or isinstance(values, Mapping) or _is_matrix(values)):
            table = values
        elif has_images or _is_matrix(values):
            modalities.append(Modality(str(name), values, has_images))
        else:
            columns[name] = values
    if table is None and not modalities:
        return columns, []
    if table is not None and columns:
        raise InputError(
            f"X holds a table, and {next(iter(columns))!r} is neither images nor an embedding. "
            "Make it a column of the table."
        )
    modalities.sort(key=lambda modality: modality.name)
    parts = {f"X[{name!r}]": _create_placeholder(values) for name, values, _ in modalities}
    if (table := columns or table) is not None:
        validate_alignment(**parts, **{"the table": table})
        return table, modalities
    validate_alignment(**parts)
    index = get_index(parts, row_count := len(modalities[0].values))
    return np.zeros((row_count, 0)) if index is None else pd.DataFrame(index=index), modalities


def require_table(X: Any) -> Any:
    """Return the table in `X`, for an estimator that supports no other modality."""
    table, modalities = split_modalities(X)
    if modalities:
        raise InputError(
            f"X holds {modalities[0].name!r}, but SIN's covariates must be one table. Add an "
            "embedding's columns to the table."
        )
    return table


def _create_placeholder(values: Any) -> pd.Series | np.ndarray:
    """Return a column of zeros with the length of `values`, and with its index if it has one."""
    has_index = isinstance(values, pd.Series | pd.DataFrame)
    return pd.Series(0, values.index) if has_index else np.zeros(len(values))


def _count_axes(values: Any) -> int:
    """Return the length of `values.shape`, which is 1 for a list and 0 for a scalar."""
    return len(values.shape) if hasattr(values, "shape") else int(isinstance(values, list | tuple))


def contains_images(values: Any) -> bool:
    """Return whether `values` has over two axes, or has an image among its first 100 items."""
    axis_count = _count_axes(values)
    return axis_count > 2 or (axis_count == 1 and any(map(is_image, islice(values, 100))))


def _is_matrix(values: Any) -> bool:
    """Return whether `values` has two axes, or is a sequence whose first item is a vector."""
    axis_count = _count_axes(values)
    return axis_count == 2 or (axis_count == 1 and any(np.ndim(x) == 1 for x in islice(values, 1)))
