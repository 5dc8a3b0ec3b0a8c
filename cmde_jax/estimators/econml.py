"""The further methods that EconML's scorers and interpreters call on an estimator."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cmde_jax.preprocessing.arms import Arm


class PopulationSummary(NamedTuple):
    """The attributes of EconML's population summary, with an entry for each treated arm.

    Attributes:
        mean_point: The average effect.
        std_point: The standard deviation of the individual effects.
        conf_int_mean: A function from the keyword `alpha` to the bounds of `mean_point`.
    """

    mean_point: np.ndarray
    std_point: np.ndarray
    conf_int_mean: Callable[..., tuple[np.ndarray, np.ndarray]]


class EconMLMethods(abc.ABC):
    """A mixin whose results have a column for every arm but the control."""

    _d_y = ()  # There is one outcome.

    @property
    @abc.abstractmethod
    def arms_(self) -> tuple[Arm, ...]: ...

    effects: Callable[..., pd.DataFrame]
    ate: Callable[..., float]
    ate_interval: Callable[..., tuple[float, float]]

    def const_marginal_effect(self, X: Any = None) -> np.ndarray:
        """Return each row's effect of each treated arm against the control.

        Args:
            X: The rows, or None for the training rows.

        Returns:
            The effects, of shape `(row_count, arm_count - 1)`.
        """
        return self.effects(X).iloc[:, 0::3].to_numpy(copy=True)

    def const_marginal_effect_interval(
        self, X: Any = None, *, alpha: float = 0.05
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the intervals of `const_marginal_effect`.

        Args:
            X: The rows, or None for the training rows.
            alpha: The intervals cover with probability `1 - alpha`.

        Returns:
            The lower and the upper bounds.
        """
        values = self.effects(X, alpha).to_numpy(copy=True)
        return values[:, 1::3], values[:, 2::3]

    def const_marginal_ate_inference(self, X: Any = None) -> PopulationSummary:
        """Return the average effects in the form that EconML's tree interpreters read.

        Args:
            X: The rows to average over, or None for the training rows.

        Returns:
            The averages, the spread of the effects, and a function for the intervals.
        """

        def compute_interval(*, alpha: float = 0.05) -> tuple[np.ndarray, np.ndarray]:
            lower, upper = self._map_arms(self.ate_interval, X, alpha)
            return lower, upper

        sd = self.const_marginal_effect(X).std(axis=0)
        return PopulationSummary(self._map_arms(self.ate, X), sd, compute_interval)

    def _map_arms(self, method: Callable[..., Any], *arguments: Any) -> np.ndarray:
        return np.stack([method(*arguments, T1=arm) for arm in self.arms_[1:]], axis=-1)
