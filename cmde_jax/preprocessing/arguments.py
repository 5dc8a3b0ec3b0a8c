"""Validate the arguments of `fit` against each other."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.preprocessing import containers
from cmde_jax.preprocessing.parsing import format_rows, to_labels, to_numbers

MIN_ROW_COUNT = 10  # The minimum number of rows of positive weight in a fit.


class FitArguments(NamedTuple):
    """The arguments of `fit`, unparsed and in the containers that the user passed.

    Attributes:
        Y: The outcomes.
        T: The treatments.
        X: The covariates that the effect is a function of.
        W: The covariates that are only adjusted for.
        sample_weight: The weight of each row.
        groups: The cluster of each row.
        propensity: The known treatment probabilities, for each row or for all rows.
    """

    Y: Any
    T: Any
    X: Any = None
    W: Any = None
    sample_weight: Any = None
    groups: Any = None
    propensity: Any = None

    def drop_zero_weights(self) -> "FitArguments":
        """Return the arguments without the rows of weight zero, so that those are never parsed."""
        if self.sample_weight is None or (mask := read_weights(self.sample_weight) > 0).all():
            return self
        containers.validate_alignment(Y=self.Y, sample_weight=self.sample_weight)
        items = self._asdict().items()
        return FitArguments(*(containers.select_rows(value, mask, name) for name, value in items))

    def validate_alignment(self) -> None:
        """Check that the arguments with a value for each row have equal lengths and indexes."""
        arguments = {name: value for name, value in self._asdict().items() if value is not None}
        if isinstance(self.propensity, Mapping) or np.ndim(self.propensity) == 0:
            arguments.pop("propensity", None)
        containers.validate_alignment(**arguments)


def read_weights(sample_weight: Any) -> np.ndarray:
    """Return `sample_weight` as a float64 vector, after checking that it is non-negative."""
    weights = to_numbers(containers.to_series(sample_weight, "sample_weight"), "The weight")
    if len(invalid := np.flatnonzero(~(weights >= 0))):
        raise InputError(
            f"The weight is negative or missing in {format_rows(invalid)}: {weights[invalid[0]]}. "
            "Set sample_weight (--weights) to a positive number, or to 0 to exclude the row."
        )
    return weights


def drop_shared_columns(W: Any, X: Any) -> Any:
    """Return the columns of `W` that are not in `X`, sorted by name so that order has no effect.

    A `W` without column names is returned unchanged.
    """
    if not containers.has_column_names(W):
        return W
    w_frame = containers.to_frame(W, "W").sort_index(axis="columns")
    x_frame = containers.to_frame(X, "X") if containers.has_column_names(X) else pd.DataFrame()
    for name in w_frame.columns.intersection(x_frame.columns):
        if not to_labels(w_frame.pop(name)).equals(to_labels(x_frame[name])):
            raise InputError(f"X and W hold different columns named {name!r}. Rename one.")
    return w_frame


def validate_row_count(Y: Any) -> pd.Series:
    """Return `Y` as a series, after checking that it has at least `MIN_ROW_COUNT` rows."""
    outcomes = containers.to_series(Y, "Y")
    if len(outcomes) < MIN_ROW_COUNT:
        raise InputError(f"Y has {len(outcomes)} usable rows. Pass at least {MIN_ROW_COUNT}.")
    return outcomes
