"""The orthogonal score of an arm's mean, which every doubly robust estimate is computed from.

For the arm `a`, it is `m(x, a) + 1[t = a] · γ · (y − m(x, t))`. The outcome model `m` must not
have been fitted to the row, and the Riesz representer `γ` is an inverse propensity or a balancing
weight. The score's mean is unbiased if either is correct (Chernozhukov et al., 2018).
"""

from typing import NamedTuple

import numpy as np


class OrthogonalScores(NamedTuple):
    """The parts of the score.

    Attributes:
        outcomes: `m` under each arm, at the rows that are averaged over.
        t: The arm of each observed row. These need not be the rows of `outcomes`.
        residuals: `y − m(x, t)` at each observed row.
        representer: `γ` at each observed row. Its mean over all rows is about 1 for each arm.
        propensities: The probability of each arm at those rows, if `γ` is the inverse of one.
    """

    outcomes: np.ndarray
    t: np.ndarray
    residuals: np.ndarray
    representer: np.ndarray
    propensities: np.ndarray | None = None

    @classmethod
    def from_propensities(
        cls, t: np.ndarray, y: np.ndarray, outcomes: np.ndarray, propensities: np.ndarray
    ) -> "OrthogonalScores":
        """Return the augmented inverse propensity scores of the observed rows."""
        rows = np.arange(len(t))
        return cls(outcomes, t, y - outcomes[rows, t], 1 / propensities[rows, t], propensities)

    @property
    def corrections(self) -> np.ndarray:
        """The weighted residual of each observed row, in the column of its arm."""
        return np.eye(self.outcomes.shape[1])[self.t] * (self.representer * self.residuals)[:, None]

    @property
    def values(self) -> np.ndarray:
        """The score of each row and arm, if `outcomes` is at the observed rows."""
        return self.outcomes + self.corrections

    def compute_means(self, target_weights: np.ndarray) -> np.ndarray:
        """Return each arm's mean over the rows of `outcomes`, whose `target_weights` sum to 1."""
        return target_weights @ self.outcomes + self.corrections.mean(axis=0)
