"""The orthogonal score."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from cmde_jax.causal.scores import OrthogonalScores


@pytest.mark.parametrize(
    ("has_outcomes", "has_propensities"), [(True, False), (False, True), (False, False)]
)
def test_compute_means_is_unbiased_if_either_model_is_correct(has_outcomes, has_propensities):
    rng = np.random.default_rng(0)
    count = 100_000
    x = rng.uniform(-2, 2, count)
    t = rng.binomial(1, expit(x))
    outcomes = np.column_stack([x, x + 1])
    y = rng.normal(x + t)
    p = expit(has_propensities * x)
    scores = OrthogonalScores.from_propensities(t, y, has_outcomes * outcomes, np.c_[1 - p, p])
    means = scores.compute_means(np.full(count, 1 / count))
    assert_allclose(means, scores.values.mean(axis=0))
    assert np.allclose(means, [0, 1], atol=0.03) == (has_outcomes or has_propensities)
