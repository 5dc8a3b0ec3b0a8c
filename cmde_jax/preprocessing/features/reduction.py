"""Dimensionality reduction of a wide table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cmde_jax.preprocessing.features.pca import PCAProjection

MAX_UNCHANGED_WIDTH = 48  # A wider table gains principal components.
MAX_UNSCREENED_WIDTH = 128  # A wider table also loses the columns that fail the screen.
COMPONENT_COUNT = 20  # The maximum number of principal components that a wide table gains.
SELECTED_COUNT = 24  # The columns selected for the outcome, and the maximum for the treatment.
MIN_TREATMENT_Z = 4.5  # The z-score above which a column counts as predicting the treatment.


@dataclass(frozen=True)
class FeatureReducer:
    """A map from a table to its principal components, followed by a selection of its columns.

    Attributes:
        selected_indices: The sorted indices of the selected columns.
        pca: The whitened projection, or None if the table is narrow and passes unchanged.
    """

    selected_indices: np.ndarray
    pca: PCAProjection | None

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, treatment: np.ndarray) -> Self:
        """Fit the components of `x`, and screen its columns on the residuals from the components.

        The screen selects the columns that are most correlated with `y`, or whose squares are with
        its square. It also selects those that predict a column of `treatment`: a confounder's
        direct effect can cancel its effect through the treatment, leaving it uncorrelated with `y`.
        """
        is_narrow = x.shape[1] <= MAX_UNCHANGED_WIDTH
        pca = None if is_narrow else PCAProjection.fit(x, COMPONENT_COUNT, whitening=1)
        if pca is None or x.shape[1] <= MAX_UNSCREENED_WIDTH:
            return cls(np.arange(x.shape[1]), pca)
        basis, _ = np.linalg.qr(np.column_stack([np.ones(len(x)), pca.project_on_host(x)]))
        x, y, treatment = (values - basis @ (basis.T @ values) for values in (x, y, treatment))
        scores = np.maximum(_score_columns(x, y), _score_columns(x**2, y**2))
        z = np.max([_score_columns(x, column) for column in treatment.T], axis=0) / np.sqrt(len(x))
        confounders = np.argsort(-z)[: min(np.sum(z > MIN_TREATMENT_Z), SELECTED_COUNT)]
        return cls(np.union1d(np.argsort(-scores)[:SELECTED_COUNT], confounders), pca)

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Return the components of `x`, each of variance 1, followed by its selected columns.

        A NaN remains in a selected column. In the components it counts as 0, the column's mean.
        """
        if self.pca is None:
            return x
        components = self.pca.project_on_host(np.nan_to_num(x)) * np.sqrt(self.pca.axes.shape[1])
        return np.hstack([components, x[:, self.selected_indices]], dtype=np.float32)

    def map_indices(self, indices: tuple[int, ...]) -> tuple[int, ...] | None:
        """Return the output indices of the input columns `indices`, or None if any is dropped."""
        if not np.isin(indices, self.selected_indices).all():
            return None
        offset = 0 if self.pca is None else self.pca.axes.shape[1]
        return tuple((offset + np.searchsorted(self.selected_indices, indices)).tolist())


def _score_columns(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the absolute correlation of each column of `x` with `y`, times the row count."""
    return np.abs((y - y.mean()) @ x) / (x.std(axis=0) + 1e-9) / (y.std() + 1e-9)
