"""The validation of a goal, and its allocation of a budget against a linear program."""

import numpy as np
import pytest
from hypothesis import given
from scipy.optimize import linprog

from cmde_jax import InputError
from cmde_jax.evaluation import Goal
from cmde_jax.preprocessing.arms import Arms
from tests.problems import seeds


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"worth": 0}, "worth must not be 0.*worth=0"),
        ({"costs": -1}, "nor costs or budget negative.*costs=-1"),
        ({"budget": np.nan}, "must be finite numbers.*budget=nan"),
        ({"costs": {1: "high"}}, "must be finite numbers.*'high'"),
    ],
)
def test_goal_rejects_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        Goal(**arguments)


def test_prices_rejects_a_budget_below_the_cheapest_arm():
    with pytest.raises(InputError, match=r"budget is 1, below .* at least 2"):
        Goal(costs={0: 2, 1: 3}, budget=1).prices(Arms((0, 1)))


@given(seeds)
def test_choose_is_within_one_row_of_the_linear_program(seed):
    rng = np.random.default_rng(seed)
    costs = np.array([0, 1, 2.5])
    weights = np.ones(40)
    gains = rng.normal(0.5, 1, (40, 3)).round(1)
    budget = rng.uniform(0, 1.5)
    arms = Goal(costs=dict(enumerate(costs)), budget=budget).choose(Arms((0, 1, 2)), gains, weights)
    one_arm_per_row = np.kron(np.eye(40), np.ones(3))
    optimum = linprog(-gains.ravel(), [np.tile(costs, 40)], [budget * 40], one_arm_per_row, weights)
    assert costs[arms].mean() <= budget + 1e-9
    assert gains[np.arange(40), arms].sum() >= -optimum.fun - np.ptp(gains)


def test_choose_spends_the_budget_when_all_gains_are_equal():
    assert Goal(budget=0.3).choose(Arms((0, 1)), np.tile([0, 1.0], (10, 1)), np.ones(10)).sum() == 3
