"""Regions where an arm is nearly absent. A tree finds sharp ones, which a logistic model blurs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

MIN_COUNT = 15  # An arm's absence is informative only if so many rows were expected.


@dataclass(frozen=True)
class LowOverlapRegions:
    """Boxes in the covariates. `ratios` holds each arm's observed over expected count in each."""

    lower: np.ndarray
    upper: np.ndarray
    ratios: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, t: np.ndarray, arm_count: int, max_ratio: float) -> Self:
        """Return the leaves in which some ratio is below `max_ratio`, given independent rows."""
        from sklearn.tree import DecisionTreeClassifier  # Slow to import.

        model = DecisionTreeClassifier(max_depth=3, min_samples_leaf=MIN_COUNT, random_state=0)
        tree = model.fit(x, t).tree_
        leaves = model.apply(x)
        lower, upper = (np.full((tree.node_count, x.shape[1]), end) for end in (-np.inf, np.inf))
        for node in np.flatnonzero(tree.children_left >= 0):  # Parents precede their children.
            children = [tree.children_left[node], tree.children_right[node]]
            lower[children], upper[children] = lower[node], upper[node]
            column, threshold = tree.feature[node], tree.threshold[node]
            upper[children[0], column] = lower[children[1], column] = threshold
        counts = np.zeros((tree.node_count, arm_count))
        np.add.at(counts, (leaves, t), 1)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(t)
        ratios = np.where(expected >= MIN_COUNT, (counts + 0.5) / (expected + 1e-9), 1)
        is_low = ratios.min(axis=1) < max_ratio
        return cls(lower[is_low], upper[is_low], ratios[is_low])

    def predict_ratios(self, x: np.ndarray) -> np.ndarray:
        """Return each arm's ratio at each row of `x`, which is 1 outside the boxes."""
        ratios = np.ones((len(x), self.ratios.shape[1]))
        for lower, upper, inside in zip(self.lower, self.upper, self.ratios, strict=True):
            ratios[np.all((lower < x) & (x <= upper), axis=1)] = inside
        return ratios
