"""The uncertainty that missing covariates add to a prediction, by multiple imputation.

A row's missing columns are regressed on its other columns. Each imputation is that regression's
prediction plus the residual of one training row. The variance of the predictions over the
imputations is added to the posterior's.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from cmde_jax.causal.config import EstimationConfig
from cmde_jax.causal.prediction import compute_critical_value
from cmde_jax.causal.study import ColumnIndices
from cmde_jax.preprocessing.ordering import order_rows

BATCH_SIZE = 1024  # The rows whose imputations are held in memory at once.

# Maps the row index of each imputed row, and the matrix of those rows, to their latent means.
PredictMeans = Callable[[np.ndarray, np.ndarray], np.ndarray]


# For each batch: its row indices, the shifts of their means, and each imputation's deviation.
Offsets = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Imputer:
    """A linear model of each set of encoded columns given the others.

    Attributes:
        columns: Each input column, keyed by the indices of its encoded columns.
        mean: The mean of the encoded columns.
        precision: The inverse of their shrunk covariance.
        donors: Training rows that were not used to estimate `precision`.
        draw_count: The imputations of each incomplete row.
    """

    columns: ColumnIndices
    mean: np.ndarray
    precision: np.ndarray
    donors: np.ndarray
    draw_count: int

    @classmethod
    def fit(cls, x: np.ndarray, columns: ColumnIndices, config: EstimationConfig) -> Self:
        """Fit the model to half of a sample of the rows of `x`. The other half are the donors."""
        from sklearn.covariance import oas  # Slow to import.

        sample = x[order_rows(x)[: config.imputer_row_count]].astype(np.float64)
        precision = np.linalg.inv(oas(sample[::2])[0] + 1e-6 * np.eye(x.shape[1]))
        return cls(columns, sample.mean(axis=0), precision, sample[1::2], config.imputation_count)

    def impute(self, x: np.ndarray) -> np.ndarray:
        """Return `x` with each NaN replaced by its conditional mean."""
        completed = x.copy()
        for rows, missing in _group_by_pattern(np.isnan(x)):
            completed[rows[:, None], missing] = self._predict_columns(x[rows], missing)
        return completed

    def iterate_offsets(self, x: np.ndarray, predict: PredictMeans) -> Offsets:
        """Yield indices of incomplete rows, the shifts of their means, and the deviations.

        The shift is zero where training had missing values too, as the model has learned that mean.
        """
        is_missing = find_missing(x, self.columns)
        completed = self.impute(x)
        incomplete = np.flatnonzero(is_missing.any(axis=1))
        for start in range(0, len(incomplete), BATCH_SIZE):
            rows = incomplete[start : start + BATCH_SIZE]
            draws = self._sample_imputations(completed[rows], is_missing[rows])
            draws = np.concatenate([completed[rows, None], draws], axis=1)
            means = predict(np.repeat(rows, draws.shape[1]), np.concatenate(draws))
            means = means.reshape(*draws.shape[:2], -1)
            offsets = means[:, 1:] - means[:, :1]
            is_unflagged = np.all(is_missing[rows] == np.isnan(x[rows]), axis=1)
            shift = offsets.mean(axis=1) * is_unflagged[:, None]
            yield rows, shift, offsets - shift[:, None]

    @staticmethod
    def compute_covariance(deviations: np.ndarray) -> np.ndarray:
        """Return a covariance whose 95% normal intervals hold 95% of each row's `deviations`.

        It is their second moment, enlarged where they are far from normal, as for a rare category.
        """
        covariance = deviations.mT @ deviations / deviations.shape[1]
        factor = np.ones(len(deviations))
        for first, second in itertools.combinations(range(deviations.shape[2]), 2):
            squares = (deviations[..., first] - deviations[..., second]) ** 2
            required = np.quantile(squares, 0.95, axis=1, method="higher")
            normal = compute_critical_value(0.05) ** 2 * (squares.mean(axis=1) + 1e-30)
            factor = np.maximum(factor, required / normal)
        return factor[:, None, None] * covariance

    def _sample_imputations(self, x: np.ndarray, is_missing: np.ndarray) -> np.ndarray:
        draws = np.repeat(x[:, None], self.draw_count, axis=1)
        donor_is_missing = find_missing(self.donors, self.columns)
        for rows, missing in _group_by_pattern(is_missing):
            counts = donor_is_missing[:, missing].sum(axis=1)
            donors = self.donors[counts <= np.sort(counts)[: self.draw_count][-1]]
            residuals = donors[:, missing] - self._predict_columns(donors, missing)
            # A systematic sample along the leading principal axis represents the tails.
            axis = np.linalg.eigh(residuals.T @ residuals)[1][:, -1]
            quantiles = (np.arange(self.draw_count) + 0.5) / self.draw_count
            selected = np.argsort(residuals @ axis)[(quantiles * len(donors)).astype(int)]
            values = self._predict_columns(x[rows], missing)[:, None] + residuals[selected]
            draws[np.ix_(rows, np.arange(self.draw_count), missing)] = values
        return draws

    def _predict_columns(self, x: np.ndarray, missing: np.ndarray) -> np.ndarray:
        centred = x - self.mean
        centred[:, missing] = 0
        block = self.precision[np.ix_(missing, missing)]
        return self.mean[missing] - np.linalg.solve(block, self.precision[missing] @ centred.T).T


def find_missing(x: np.ndarray, columns: ColumnIndices) -> np.ndarray:
    """Return which cells of the encoded `x` are NaN, or belong to a value flagged as missing."""
    is_missing = np.isnan(x)
    for indices, column in columns.items():
        if column.has_missing:
            is_missing[:, indices] |= column.find_missing(x[:, indices])[:, None]
    return is_missing


def _group_by_pattern(is_missing: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the row indices and the missing column indices of each distinct pattern."""
    rows = np.flatnonzero(is_missing.any(axis=1))
    patterns, inverse = np.unique(np.packbits(is_missing[rows], 1), axis=0, return_inverse=True)
    groups = np.split(rows[np.argsort(inverse, kind="stable")], np.cumsum(np.bincount(inverse)))
    for group in groups[: len(patterns)]:
        yield group, np.flatnonzero(is_missing[group[0]])
