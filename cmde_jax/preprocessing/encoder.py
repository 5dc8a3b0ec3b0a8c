"""The interface of an encoder that a user supplies for one entry of `X`."""

import copy
from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.preprocessing.containers import get_index


class Encoder(Protocol):
    """A map from one kind of input to a matrix, with scikit-learn's method names."""

    def fit(self, values: Any) -> Self:
        """Return an encoder that is fitted to the training `values`."""

    def transform(self, values: Any) -> Any:
        """Return a dense or sparse matrix with one row for each of `values`."""


def fit_encoders(encoders: Mapping[str, Encoder], X: Any) -> dict[str, Encoder]:
    """Return a copy of each of `encoders`, fitted to the entry of `X` with the same name."""
    if not isinstance(encoders, Mapping) or any(isinstance(e, type) for e in encoders.values()):
        raise InputError(f"encoders must map names in X to encoder instances, not {encoders!r}.")
    fitted = {name: copy.deepcopy(e).fit(_get_entry(X, name)) for name, e in encoders.items()}
    if None in fitted.values():
        raise InputError("The fit method of each of encoders must return the fitted encoder.")
    return fitted


def apply_encoders(encoders: Mapping[str, Encoder], X: Any) -> Any:
    """Return `X` with each entry that has an encoder replaced by its embedding."""
    for name, encoder in encoders.items():
        values = _get_entry(X, name)
        matrix = encoder.transform(values)
        matrix = matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)
        index = get_index(values, len(matrix))  # This keeps the check of the rows' alignment.
        X = {**X, name: matrix if index is None else pd.DataFrame(matrix, index)}
    return X


def _get_entry(X: Any, name: str) -> Any:
    if not isinstance(X, Mapping) or name not in X:
        raise InputError(
            f"encoders has an entry {name!r}, but X does not. Pass X as a dict, such as "
            f"{{{name!r}: ..., 'table': ...}}."
        )
    return X[name]
