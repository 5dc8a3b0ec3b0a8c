"""The balancing weights and the risk ratio of an average, which no public method exposes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.causal.averages import Averages
from cmde_jax.causal.risk_ratios import estimate_risk_ratio
from tests.estimators.studies import fit_clinic


def compute_weights(estimator, mask):
    """Return each training row's weight in the average over the rows in `mask`."""
    units = estimator.model_.study.units.take(np.asarray(mask))
    return Averages.from_units(estimator.model_, units).weights


@pytest.mark.integration
@pytest.mark.parametrize("engine", ["exact", "ensemble"])
def test_weights_balance_the_controls_with_the_treated(engine):
    (X, T, *_), estimator = fit_clinic(0, engine)
    weights = compute_weights(estimator, T == 1)
    assert_allclose(np.bincount(T, weights), 1)
    differences = X.severity[T == 0] - X.severity[T == 1].mean()
    assert abs(weights[T == 0] @ differences) < abs(differences.mean()) / 5


@pytest.mark.integration
@pytest.mark.parametrize("engine", ["exact", "ensemble"])
def test_weights_concentrate_on_a_subset_that_is_not_linearly_separable(engine):
    (X, T, *_), estimator = fit_clinic(0, engine)
    is_extreme = (X.age - 52).abs() > 20
    assert np.all(np.bincount(T, compute_weights(estimator, is_extreme) * is_extreme) > 0.8)


def test_estimate_risk_ratio_matches_the_delta_method_with_many_events():
    risks = np.array([0.2, 0.3])
    covariance = np.array([[2, 1], [1, 3]]) * 1e-5
    gradient = np.array([-1, 1]) / risks
    expected = 1.5 * np.exp(1.96 * np.sqrt(gradient @ covariance @ gradient) * np.array([0, -1, 1]))
    assert_allclose(estimate_risk_ratio(risks, covariance, np.ones(2), 0.05), expected, rtol=1e-3)
