"""Held-out checks of effects and policies, against known results."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from cmde_jax import InputError, evaluation
from cmde_jax.evaluation import Goal
from cmde_jax.evaluation.holdout import predict_precision
from tests.evaluation.trials import simulate_held_out
from tests.problems import seeds


@pytest.fixture(scope="module")
def held_out():
    return simulate_held_out(0, row_count=40_000)[0]


def test_heterogeneity_tests_reject_with_a_slope_of_one_for_true_effects(held_out):
    tests = evaluation.heterogeneity_tests(held_out).set_index("test")
    assert tests.lower.slope < 1 < tests.upper.slope
    assert tests.p_value.max() < 1e-6


def test_heterogeneity_tests_weighted_slope_discounts_noisy_rows():
    held_out, _ = simulate_held_out(0, row_count=2000)
    is_noisy = held_out.study.inputs.matrix[:, :1] > 1
    scores = held_out.scores + 100 * is_noisy * np.random.default_rng(0).normal(size=(2000, 2))
    precision = predict_precision(
        scores - scores[:, :1] - [0, 1], held_out.study, held_out.study.units
    )
    tests = evaluation.heterogeneity_tests(replace(held_out, scores=scores, precision=precision))
    errors = tests.set_index("test").standard_error
    assert errors.weighted_slope < errors.slope / 5


def test_calibration_intervals_cover_true_effects(held_out):
    groups = evaluation.calibration(held_out, alpha=0.001)
    assert all((groups.lower < groups.predicted) & (groups.predicted < groups.upper))
    assert_allclose(groups.share, 0.25)
    assert (groups.upper - groups.lower).max() < 0.2


def test_losses_gain_equals_the_reduction_in_squared_error(held_out):
    losses = evaluation.losses(held_out, {"reversed": 2 - held_out.effects[:, 1]}).set_index(
        "estimator"
    )
    assert list(losses.index) == ["cmde", "constant", "zero", "reversed"]
    assert_allclose(losses.gain, [1, 0, -1, -3], atol=0.15)


@pytest.mark.parametrize(
    ("rivals", "message"),
    [
        ({"zero": np.zeros(40_000)}, "'zero' in rivals is reserved"),
        ({"short": np.zeros(3)}, r"has shape \(3,\), but expected \(40000, 1\)"),
    ],
)
def test_losses_rejects_invalid_rivals(held_out, rivals, message):
    with pytest.raises(InputError, match=message):
        evaluation.losses(held_out, rivals)


@given(seeds)
def test_validation_is_invariant_to_row_order_with_ties(seed):
    held_out, _ = simulate_held_out(seed)
    held_out = replace(held_out, effects=held_out.effects.round())
    order = np.random.default_rng(seed).permutation(len(held_out.rows))
    arrays = {name: getattr(held_out, name)[order] for name in ("scores", "effects", "constant")}
    shuffled = replace(held_out, study=held_out.study.take(order), **arrays)
    for check in (evaluation.heterogeneity_tests, evaluation.calibration, evaluation.uplift_curve):
        pd.testing.assert_frame_equal(check(held_out), check(shuffled), atol=1e-9)


def test_validation_finds_no_heterogeneity_in_constant_predictions():
    held_out, _ = simulate_held_out(0)
    held_out = replace(held_out, effects=held_out.constant + 0.1)
    tests = evaluation.heterogeneity_tests(held_out)
    assert_allclose(tests[["estimate", "p_value"]], [[0, 0.5]] * 4, atol=1e-9)
    assert len(evaluation.calibration(held_out)) == 1


def test_policy_values_match_their_integrals(held_out):
    values = evaluation.policy_values(held_out, Goal(costs=1), depth=1).set_index("policy")
    assert_allclose(values.gain, [0, 0, 0.399, 0.399], atol=0.04)  # E[max(x, 0)] is 0.399.
    budgeted = evaluation.policy_values(held_out, Goal(worth=-1, budget=0.1)).set_index("policy")
    assert_allclose(budgeted.gain["best arm"], 0.0755, atol=0.02)
    assert budgeted.spend[["best arm", "tree"]].max() <= 0.1


@pytest.mark.parametrize("budget", [0.17, 0.2, 0.33])
def test_policy_values_tree_spends_most_of_a_budget_between_its_thresholds(budget):
    held_out, _ = simulate_held_out(0, row_count=3000)
    spend = evaluation.policy_values(held_out, Goal(budget=budget)).set_index("policy").spend
    assert 0.6 * budget < spend.tree <= budget
