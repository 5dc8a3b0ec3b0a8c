"""Budgeted policies: a row's arm depends on that row alone, and the budget holds."""

import gc
import pickle
import weakref
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cmde_jax import CMDE, InputError, InputWarning
from cmde_jax.data.simulate import clinic
from cmde_jax.evaluation import Goal, allocate_budget, fit_policy, policy
from cmde_jax.evaluation.allocation import PriceRule

pytestmark = pytest.mark.integration

X, T, Y, _ = clinic(400, seed=2)
WEIGHTS = np.where(X.age < 45, 4.0, 1.0)
QUARTER_BUDGET = Goal(budget=0.25)


@pytest.fixture(scope="module")
def estimator():
    return CMDE().fit(Y, T, X=X)


def predict_row_by_row(model, table, goal):
    return [policy(model, table.iloc[[index]], goal).arm.item() for index in range(len(table))]


def test_policy_assigns_the_same_arms_in_any_batch(estimator):
    arms = policy(estimator, X, QUARTER_BUDGET).arm
    effects = estimator.effect(X)
    assert arms.sum() == 100
    assert effects[arms == 1].min() > effects[arms == 0].max()
    assert_array_equal(policy(estimator, goal=QUARTER_BUDGET).arm, arms)
    indices = np.argsort(-effects)[90:110]  # These rows are nearest to the threshold.
    single_row_arms = predict_row_by_row(estimator, X.iloc[indices], QUARTER_BUDGET)
    assert_array_equal(single_row_arms, arms[indices])
    assert policy(estimator, X[arms == 1], QUARTER_BUDGET).arm.all()
    assert policy(estimator, X[:0], QUARTER_BUDGET).empty


def test_policy_fits_one_threshold_for_each_model_and_goal(estimator):
    model = pickle.loads(pickle.dumps(estimator))
    goals = [Goal(costs={1: cost}, budget=0.25) for cost in (1, 1, 2, 1)]
    fit_prices = PriceRule.fit_prices
    with mock.patch.object(PriceRule, "fit_prices", autospec=True, side_effect=fit_prices) as spy:
        treated_counts = [policy(model, X, goal).arm.sum() for goal in goals]
    assert treated_counts == [100, 100, 50, 100]
    assert spy.call_count == 2


def test_fit_policy_releases_its_cached_rule_with_the_model(estimator):
    model = pickle.loads(pickle.dumps(estimator))
    rule_reference = weakref.ref(fit_policy(model, QUARTER_BUDGET).rule)
    gc.collect()
    assert rule_reference() is not None
    del model
    gc.collect()
    assert rule_reference() is None


@pytest.mark.parametrize("function", [allocate_budget, policy])
def test_underspent_budget_warns_at_the_line_of_the_caller(estimator, function):
    with pytest.warns(InputWarning, match=r"spends 0 of a budget of 0\.25") as records:
        function(estimator, X[X.age < 45][:2], QUARTER_BUDGET, sample_weight=[1, 1])
    assert [record.filename for record in records] == [__file__]


def test_fit_policy_keeps_its_threshold_after_pickling_and_refitting(estimator):
    model = pickle.loads(pickle.dumps(estimator))
    fitted = fit_policy(model, QUARTER_BUDGET)
    new_rows = clinic(300, seed=1).X
    expected = estimator.effect(new_rows) > fitted.price
    model.fit(-Y, T, X=X)
    assert_array_equal(fitted.predict(new_rows), expected)
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(new_rows), expected)
    assert fit_policy(model, QUARTER_BUDGET).price != fitted.price


def test_fit_policy_holds_the_budget_over_another_population(estimator):
    is_older = X.age > 45
    fitted = fit_policy(estimator, QUARTER_BUDGET, X=X[is_older], sample_weight=X.age[is_older])
    assert 0.24 < np.average(fitted.predict(X[is_older]), weights=X.age[is_older]) <= 0.25
    with pytest.raises(InputError, match="no row with a positive sample_weight"):
        fit_policy(estimator, QUARTER_BUDGET, X=X[:0])


def test_allocate_budget_spends_the_budget_on_the_batch(estimator):
    assert allocate_budget(estimator, X[X.age > 60][:40], QUARTER_BUDGET).arm.sum() == 10
    assert allocate_budget(estimator, X.iloc[[0] * 20], QUARTER_BUDGET).arm.sum() == 5
    arms = policy(estimator, X, QUARTER_BUDGET, sample_weight=WEIGHTS).arm
    assert 0.24 < np.average(arms, weights=WEIGHTS) <= 0.25


def test_policy_holds_the_budget_with_several_arms_weights_and_confounders():
    t = np.arange(400) % 3
    y = X.severity + t * (80 - X.age) / 20 + np.random.default_rng(0).normal(size=400)
    model = CMDE().fit(y, t, X=X[["age", "severity"]], W=X[["site"]], sample_weight=WEIGHTS)
    goal = Goal(worth=10, costs={1: 2, 2: 7}, budget=3)
    arms = policy(model, X, goal).arm
    assert arms.nunique() > 1
    assert 2.9 < np.average(np.array([0, 2, 7])[arms], weights=WEIGHTS) <= 3
    assert_array_equal(predict_row_by_row(model, X[:20], goal), arms[:20])


def test_policy_assigns_one_arm_to_rows_with_equal_covariates():
    table = pd.DataFrame({"group": np.arange(400) // 2 % 4})
    t = np.arange(400) % 2
    y = t * (1 + table.group) + np.random.default_rng(0).normal(size=400)
    model = CMDE().fit(y, t, X=table)
    with pytest.warns(InputWarning, match=r"spends 0.25 of a budget of 0.4.*allocate_budget"):
        fitted = fit_policy(model, Goal(budget=0.4))
    assert_array_equal(fitted.predict(table), table.group == 3)
    assert_array_equal(predict_row_by_row(model, table[:8], Goal(budget=0.5)), table.group[:8] > 1)
    assert allocate_budget(model, table, Goal(budget=0.4)).arm.sum() == 160
