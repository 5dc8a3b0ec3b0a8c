"""The robustness of a price rule to rounding errors."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cmde_jax.evaluation.allocation import PriceRule
from tests.problems import seeds


@given(seeds, st.sampled_from([0, 1e-7, 1e-5, 1e-4, 1]), st.sampled_from([(0, 1, 1), (0, 1, 3)]))
def test_price_rule_ignores_rounding_errors_in_nearly_equal_gains(seed, gain_std, costs):
    rng = np.random.default_rng(seed)
    costs = np.array(costs, float)
    gains = np.array([0, 1, 1]) * costs**0.5 + gain_std * rng.normal(size=(200, 3))
    weights = rng.uniform(1, 2, 200)
    priorities = rng.random(200)
    rule = PriceRule(costs, tolerance=1e-5).fit_prices(gains, 0.3, weights, priorities)
    arms = rule.assign_arms(gains, priorities)
    assert_allclose(rule.mean_cost, np.average(costs[arms], weights=weights))
    assert 0.27 < rule.mean_cost <= 0.3
    perturbed = gains + 1e-8 * rng.uniform(-1, 1, gains.shape)
    assert_array_equal(rule.assign_arms(perturbed, priorities), arms)
