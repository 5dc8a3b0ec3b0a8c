"""The sampling design: the rows' weights, their clusters, and any known propensities."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.preprocessing import containers
from cmde_jax.preprocessing.arguments import FitArguments, read_weights
from cmde_jax.preprocessing.arms import Arms
from cmde_jax.preprocessing.parsing import format_rows, reject_rows, to_labels, to_numbers

MIN_GROUP_COUNT = 5  # With fewer clusters, their variance cannot be estimated.
PROPENSITY_SUM_TOLERANCE = 0.02  # This admits probabilities that were rounded for a file.


@dataclass(frozen=True)
class SamplingDesign:
    """How the rows were sampled and assigned.

    Attributes:
        weights: Each row's weight. Their mean is 1.
        groups: Each row's cluster, counted from 0, or None if the rows are independent.
        propensities: Each row's known probability of each arm, or None.
    """

    weights: np.ndarray
    groups: np.ndarray | None = None
    propensities: np.ndarray | None = None

    @classmethod
    def from_arguments(cls, arguments: FitArguments, arms: Arms, t: np.ndarray) -> Self:
        """Read and validate the design of rows whose indices into `arms` are `t`."""
        sample_weight, groups = arguments.sample_weight, arguments.groups
        weights = np.ones(len(t)) if sample_weight is None else read_weights(sample_weight)
        # Rounding to float32 makes the result independent of the weights' unit.
        return cls(
            (weights / weights.mean()).astype(np.float32).astype(np.float64),
            None if groups is None else _read_groups(containers.to_series(groups, "groups")),
            _read_propensities(arguments.propensity, arms, t),
        )

    @property
    def effective_weights(self) -> np.ndarray:
        """The fraction of one equally weighted row that each row counts as in the likelihood."""
        # Kish's divisor is Σw²/Σw. This larger one also holds where heavy rows are concentrated.
        return self.weights * np.sum(self.weights**2) / np.sum(self.weights**3)

    def take(self, rows: np.ndarray) -> "SamplingDesign":
        """Return the design of `rows`, with its weights and clusters renormalised."""
        return SamplingDesign(
            self.weights[rows] / self.weights[rows].mean(),
            None if self.groups is None else pd.factorize(self.groups[rows])[0],
            None if self.propensities is None else self.propensities[rows],
        )

    def sum_by_group(self, values: np.ndarray) -> np.ndarray:
        """Return the sums of `values` over each independent unit: a cluster, or else a row."""
        if self.groups is None:
            return values
        sums = np.zeros((self.groups.max() + 1, *values.shape[1:]))
        np.add.at(sums, self.groups, values)
        return sums

    def assign_folds(self, t: np.ndarray, fold_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return each row's fold, stratified by `t`. All rows of a cluster share a fold."""
        groups = np.arange(len(t)) if self.groups is None else self.groups
        # A cluster's stratum is the size of its smallest arm, with ties broken by the arm's index.
        strata = pd.Series(np.bincount(t)[t] + t / (t.max() + 1)).groupby(groups).min().to_numpy()
        order = np.lexsort((rng.random(len(strata)), strata))
        return (np.argsort(order) % fold_count)[groups]


def _read_groups(column: pd.Series) -> np.ndarray | None:
    codes, labels = pd.factorize(to_labels(column), sort=True)
    remedy = "Give each such row of groups its cluster, or a unique label."
    reject_rows(codes < 0, "The cluster is missing", remedy)
    if len(labels) < MIN_GROUP_COUNT:
        raise InputError(
            f"groups has {len(labels)} clusters, and an interval needs at least {MIN_GROUP_COUNT}. "
            "Pass this column in X or W instead."
        )
    return None if len(labels) == len(codes) else codes


def _read_propensities(values: Any, arms: Arms, t: np.ndarray) -> np.ndarray | None:
    """Return a column for each arm. With two, one value or column is that of the treated arm."""
    if values is None:
        return None
    if isinstance(values, Mapping):
        values = {arm: np.full(len(t), p) if np.ndim(p) == 0 else p for arm, p in values.items()}
    elif np.ndim(values) == 0:
        values = np.full(len(t), values)
    containers.validate_alignment(T=t, propensity=values)
    frame = containers.to_frame(values, "propensity")
    arm_count = len(arms.labels)
    p = np.column_stack([to_numbers(column, "The propensity") for _, column in frame.items()])
    if p.shape[1] == 1 and arm_count == 2 and not isinstance(values, Mapping):
        p = np.hstack([1 - p, p])
    elif p.shape[1] != arm_count:
        raise InputError(f"propensity needs a column for each arm ({arms}), but has {p.shape[1]}.")
    elif containers.has_column_names(values):
        p = p[:, np.argsort(arms.get_indices(frame.columns, "A column of propensity"))]
    is_distribution = (p >= 0).all(axis=1) & (np.abs(p.sum(axis=1) - 1) < PROPENSITY_SUM_TOLERANCE)
    if len(invalid := np.flatnonzero(~(is_distribution & (p[np.arange(len(t)), t] > 0)))):
        raise InputError(
            "propensity must be non-negative, sum to 1 after rounding and be positive for the "
            f"arm received, but is {p[invalid[0]].round(3).tolist()} in {format_rows(invalid)}."
        )
    return p / p.sum(axis=1, keepdims=True)
