"""The objective of a policy: the value of the outcome, the costs of the arms and the budget."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cmde_jax.causal.study import Study
from cmde_jax.errors import InputError
from cmde_jax.evaluation.allocation import PriceRule
from cmde_jax.preprocessing.arms import Arm, Arms

RELATIVE_TOLERANCE = 1e-5  # Relative to the outcome's scale. It exceeds float32's rounding error.


@dataclass(frozen=True)
class Goal:
    """The objective that a policy maximises: the mean of `worth · outcome − cost`.

    Attributes:
        worth: The value of one unit of the outcome, in the unit of the costs. Make it negative if
            lower outcomes are better.
        costs: One cost for every treated arm, or a mapping from arm to cost. Other arms cost 0.
        budget: The limit on the mean cost per row. Without `costs`, it is the fraction to treat.

    Example:
        >>> Goal(worth=-1, budget=0.25)  # Lower the outcome, and treat at most a quarter.
        Goal(worth=-1, costs=None, budget=0.25)
    """

    worth: float = 1.0
    costs: float | Mapping[Arm, float] | None = None
    budget: float | None = None

    def __post_init__(self) -> None:
        costs = self.costs.values() if isinstance(self.costs, Mapping) else [self.costs or 0]
        values = [self.worth, *costs, self.budget or 0]
        if not all(isinstance(value, numbers.Real) and math.isfinite(value) for value in values):
            raise InputError(f"worth, costs and budget must be finite numbers, but got {self}.")
        if self.worth == 0 or min(values[1:]) < 0:
            raise InputError(f"worth must not be 0, nor costs or budget negative, but got {self}.")

    def prices(self, arms: Arms) -> np.ndarray:
        """Return the amount that each arm takes from the budget.

        Args:
            arms: The arms of the study.

        Returns:
            One cost per arm. If `costs` is None, each treated arm counts as 1.

        Raises:
            InputError: If `costs` names an unknown arm, or `budget` is below every cost.
        """
        costs = np.zeros(len(arms.labels))
        if isinstance(self.costs, Mapping):
            costs[arms.get_indices(list(self.costs), "An arm in costs")] = list(self.costs.values())
        else:
            costs[1:] = 1 if self.costs is None else self.costs
        if self.budget is not None and self.budget < costs.min():
            message = f"budget is {self.budget:g}, below the cheapest arm's cost."
            raise InputError(f"{message} Pass at least {costs.min():g}.")
        return costs

    def net(self, outcomes: np.ndarray, arms: Arms) -> np.ndarray:
        """Compute the net value of outcomes or effects.

        Args:
            outcomes: An array of shape `(row_count, arm_count)`, in the outcome's unit.
            arms: The arms of the study.

        Returns:
            `worth · outcomes − costs`. If `costs` is None, nothing is subtracted.
        """
        return self.worth * outcomes - (0 if self.costs is None else self.prices(arms))

    def choose(
        self, arms: Arms, gains: np.ndarray, weights: np.ndarray, part: float = 1
    ) -> np.ndarray:
        """Maximise the weighted total of `gains` within the budget, resolving ties in row order.

        Args:
            arms: The arms of the study.
            gains: Each row's net gain under each arm.
            weights: Each row's weight in the mean cost.
            part: The fraction to spend of the budget that exceeds the cheapest arm's cost.

        Returns:
            Each row's arm index. The total is within one row's gain of the optimum.
        """
        costs = self.prices(arms)
        order = np.arange(len(gains), dtype=float)
        limit = None if self.budget is None else costs.min() + part * (self.budget - costs.min())
        return PriceRule(costs).fit_prices(gains, limit, weights, order).assign_arms(gains, order)


HIGHEST_OUTCOME = Goal()


def build_price_rule(goal: Goal, study: Study) -> PriceRule:
    """Return the rule for `goal` at a price of 0, with a tolerance for the model's rounding."""
    tolerance = RELATIVE_TOLERANCE * abs(goal.worth) * study.outcome.scale
    return PriceRule(goal.prices(study.arms), tolerance)
