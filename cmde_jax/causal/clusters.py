"""Samples of whole clusters, and quick out-of-fold residuals on them."""

import numpy as np

from cmde_jax._utils.batching import sample_row_indices
from cmde_jax.causal.study import Study

MAX_ROW_COUNT = 20_000  # The sample that residual models are fitted on.


def sample_cluster_indices(study: Study) -> np.ndarray:
    """Return at most `MAX_ROW_COUNT` sorted row indices. Only very large clusters are split."""
    groups = study.sampling.groups
    if groups is None or len(groups) / (count := groups.max() + 1) >= MAX_ROW_COUNT / 50:
        return np.sort(sample_row_indices(len(study.y), MAX_ROW_COUNT))
    return np.sort(np.argsort(sample_row_indices(count, count)[groups])[:MAX_ROW_COUNT])


def compute_tree_residuals(study: Study) -> np.ndarray:
    """Return out-of-fold residuals of boosted trees on inputs and arm, grouped by cluster."""
    from sklearn.ensemble import HistGradientBoostingRegressor  # Slow to import.
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    trees = HistGradientBoostingRegressor(
        max_depth=3, max_iter=60, learning_rate=0.15, max_bins=32, early_stopping=False
    )
    folds = PredefinedSplit(study.sampling.assign_folds(study.t, 3, np.random.default_rng(0)))
    x = np.column_stack([study.inputs.matrix, study.t])
    params = {"sample_weight": study.sampling.weights}
    return study.y - cross_val_predict(trees, x, study.y, cv=folds, params=params)
