"""The assignment of arms that maximises the total gain under a budget on the mean cost."""

import itertools
from dataclasses import dataclass

import numpy as np

BISECTION_STEP_COUNT = 60  # The price is found to within 2⁻⁶⁰ of its initial upper bound.
BUDGET_TOLERANCE = 1e-9  # Relative. It absorbs the rounding error of a sum of costs.


@dataclass(frozen=True)
class PriceRule:
    """Assigns each row the arm with the highest `gain − price · cost`, independently of other rows.

    A row whose best arm differs between `low_price` and `high_price` is tied. It is charged
    `low_price`, and so gets the more expensive arm, if its priority is below `priority_cutoff`.

    Attributes:
        costs: The cost of each arm.
        tolerance: A bound on the rounding error in the gains. Arms whose net gains differ by less
            resolve to the lower index. Fitted prices keep a margin from those at which a row
            changes its arm, so that such an error changes no assignment.
        low_price: The price for rows whose priority is below `priority_cutoff`.
        high_price: The price for all other rows. It is 0 unless a budget binds.
        priority_cutoff: The lowest priority that is charged `high_price`.
        mean_cost: The weighted mean cost of the rows passed to `fit_prices`, if the budget binds.
    """

    costs: np.ndarray
    tolerance: float = 0.0
    low_price: float = 0.0
    high_price: float = 0.0
    priority_cutoff: float = 0.0
    mean_cost: float = np.nan

    def assign_arms(self, gains: np.ndarray, priorities: np.ndarray) -> np.ndarray:
        """Return each row's arm index, from its `gains` under each arm and its priority."""
        prices = np.where(priorities < self.priority_cutoff, self.low_price, self.high_price)
        return np.argmax(self._offset_gains(gains) - prices[:, None] * self.costs, axis=1)

    def fit_prices(
        self, gains: np.ndarray, budget: float | None, weights: np.ndarray, priorities: np.ndarray
    ) -> "PriceRule":
        """Find the lowest price at which the weighted mean cost of the rows is within `budget`.

        Args:
            gains: Each row's gain under each arm.
            budget: The limit on the mean cost, or None for no limit.
            weights: Each row's weight in the mean.
            priorities: Tied rows get the more expensive arm in ascending order of these, until the
                next would exceed `budget`. Tied rows of equal priority get the same arm.

        Returns:
            A rule with that price. Its total gain is within one row's gain of the optimum, if the
            priorities are distinct.
        """
        gains, weights = self._offset_gains(gains), weights / weights.sum()
        limit = np.inf if budget is None else budget * (1 + BUDGET_TOLERANCE)

        def compute_costs(price: float) -> np.ndarray:
            return self.costs[np.argmax(gains - price * self.costs, axis=1)]

        if weights @ compute_costs(0) <= limit:
            return PriceRule(self.costs, self.tolerance)
        low = 0.0
        high = 2 * np.ptp(gains) / np.diff(np.unique(self.costs)).min() + 1e-300
        for _ in range(BISECTION_STEP_COUNT):
            middle = (low + high) / 2
            low, high = (middle, high) if weights @ compute_costs(middle) > limit else (low, middle)
        margin = self.tolerance / np.max(compute_costs(low) - compute_costs(high))  # As a price.
        low = max(self._find_widest_gap(gains, low - 2 * margin, low - margin), 0.0)
        high = self._find_widest_gap(gains, high + margin, high + 2 * margin)

        order = np.argsort(priorities)
        base_cost = weights @ compute_costs(high)
        extra_costs = weights * (compute_costs(low) - compute_costs(high))
        is_over_budget = base_cost + np.cumsum(extra_costs[order]) > limit
        cutoff = priorities[order][is_over_budget].min(initial=np.inf)
        mean_cost = base_cost + extra_costs[priorities < cutoff].sum()
        return PriceRule(self.costs, self.tolerance, low, high, cutoff, mean_cost)

    def _offset_gains(self, gains: np.ndarray) -> np.ndarray:
        return gains - self.tolerance * np.arange(len(self.costs))

    def _find_widest_gap(self, gains: np.ndarray, start: float, stop: float) -> float:
        """Return the midpoint of the widest range in `[start, stop]` with no break-even price."""
        prices = np.array([start, stop])
        for first, second in itertools.combinations(range(len(self.costs)), 2):
            if cost_difference := self.costs[first] - self.costs[second]:
                break_even = (gains[:, first] - gains[:, second]) / cost_difference
                prices = np.append(prices, break_even[(start < break_even) & (break_even < stop)])
        prices.sort()
        index = np.diff(prices).argmax()
        return float(prices[index] + prices[index + 1]) / 2
