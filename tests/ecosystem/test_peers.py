"""Compatibility with EconML, DoubleML and DoWhy. `make ecosystem` installs them and runs this."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri
from sklearn.linear_model import LinearRegression, LogisticRegression

from cmde_jax import CMDE, evaluation
from cmde_jax.data.simulate import clinic
from cmde_jax.evaluation.diagnostics import OmittedVariableBias
from tests.evaluation.trials import simulate_held_out

doubleml, dowhy, _ = map(pytest.importorskip, ["doubleml", "dowhy", "econml"])

from econml.cate_interpreter import (  # noqa: E402
    SingleTreeCateInterpreter,
    SingleTreePolicyInterpreter,
)
from econml.score import RScorer  # noqa: E402
from econml.validate import DRTester  # noqa: E402
from econml.validate.utils import calculate_dr_outcomes  # noqa: E402

STUDY, NEW = clinic(400, seed=0), clinic(800, seed=1)
X, X_NEW = (study.X[["age", "severity", "smoker"]].to_numpy(float) for study in (STUDY, NEW))


@pytest.fixture(scope="module")
def estimator():
    return CMDE().fit(STUDY.Y, STUDY.T, X=X)


def build_dr_tester(model):
    return DRTester(
        model_regression=LinearRegression(), model_propensity=LogisticRegression(), cate=model
    )


def compute_outcomes(scores):
    return scores.outcomes[np.arange(len(scores.t)), scores.t] + scores.residuals


@pytest.mark.parametrize("arm_count", [2, 3])
def test_validation_matches_econml_dr_tester(arm_count):
    held_out, oracle = simulate_held_out(0, row_count=2000, arm_count=arm_count)
    reference = build_dr_tester(None)
    reference.treatments = np.arange(arm_count)
    reference.n_treat = arm_count - 1
    scores = calculate_dr_outcomes(
        oracle.t, compute_outcomes(oracle), oracle.outcomes, oracle.propensities
    )
    assert_allclose(scores, held_out.scores[:, 1:] - held_out.scores[:, :1])
    reference.dr_val_ = reference.dr_train_ = scores
    reference.cate_preds_val_ = reference.cate_preds_train_ = held_out.effects[:, 1:]
    reference.ate_val = scores.mean(axis=0)

    tests = evaluation.heterogeneity_tests(held_out).set_index("test")
    results = {
        "slope": reference.evaluate_blp(),
        "qini": reference.evaluate_uplift(metric="qini"),
        "autoc": reference.evaluate_uplift(metric="toc"),
    }
    for name, result in results.items():
        assert_allclose(tests.estimate[[name]], result.params, rtol=1e-7)
        # With two arms, the standard error of EconML's slope assumes homoscedastic noise.
        tolerance = 0.05 if name == "slope" and arm_count == 2 else 5e-4
        assert_allclose(tests.standard_error[[name]], result.errs, rtol=tolerance)
    expected = pd.concat(reference.evaluate_cal().plot_data_dict.values())
    groups = evaluation.calibration(held_out)
    assert_allclose(groups[["predicted", "observed"]], expected[["g_cate", "gate"]], rtol=1e-7)


def test_robustness_value_matches_doubleml():
    held_out, oracle = simulate_held_out(0, row_count=2000)
    data = doubleml.DoubleMLData.from_arrays(
        held_out.study.inputs.matrix.astype(float), compute_outcomes(oracle), oracle.t
    )
    reference = doubleml.DoubleMLIRM(data, LinearRegression(), LogisticRegression())
    predictions = {"ml_g0": oracle.outcomes[:, :1], "ml_g1": oracle.outcomes[:, 1:]}
    reference.fit(external_predictions={"d": predictions | {"ml_m": oracle.propensities[:, 1:]}})
    expected = reference.sensitivity_analysis(cf_y=0.04, cf_d=0.02).sensitivity_params
    bias = OmittedVariableBias.from_scores(oracle, 1, held_out.study.sampling)
    assert_allclose(bias.find_robustness_value(0), expected["rv"], atol=1e-4)
    assert_allclose(bias.find_robustness_value(ndtri(0.95)), expected["rva"], atol=2e-3)
    # DoubleML gives the effect's influence the opposite sign. With that, the intervals agree too.
    bias = bias._replace(influence=bias.influence * [-1, 1])
    assert_allclose(bias.find_robustness_value(ndtri(0.95)), expected["rva"], atol=1e-4)


@pytest.mark.integration
def test_econml_dr_tester_and_r_scorer_accept_cmde(estimator):
    tester = build_dr_tester(estimator).fit_nuisance(X_NEW, NEW.T, NEW.Y, X, STUDY.T, STUDY.Y)
    assert tester.evaluate_all(X_NEW, X).blp.pvals[0] < 0.001
    scorer = RScorer(
        model_y=LinearRegression(),
        model_t=LogisticRegression(),
        discrete_treatment=True,
        random_state=0,
    )
    assert scorer.fit(NEW.Y, NEW.T, X=X_NEW).score(estimator) > 0.03


@pytest.mark.integration
def test_econml_tree_interpreters_accept_cmde(estimator):
    tree = SingleTreeCateInterpreter(include_model_uncertainty=True, max_depth=1).interpret(
        estimator, X
    )
    assert tree.tree_model_.tree_.feature[0] == 0
    for leaf in (tree.node_dict_[1], tree.node_dict_[2]):
        assert leaf["ci"][0] < leaf["mean"] < leaf["ci"][1]
    for risk_level in (None, 0.05):
        policy = SingleTreePolicyInterpreter(risk_level=risk_level, max_depth=2)
        policy.interpret(estimator, X, sample_treatment_costs=4)
        assert np.mean(policy.treat(X) == (STUDY.effect > 4)) > 0.6


@pytest.mark.integration
@pytest.mark.parametrize("modifiers", [[], ["age"]])
def test_dowhy_estimates_and_refutes_the_effect(modifiers):
    data = STUDY.X.assign(t=STUDY.T, y=STUDY.Y)
    model = dowhy.CausalModel(
        data, "t", "y", common_causes=list(STUDY.X), effect_modifiers=modifiers
    )
    estimand = model.identify_effect(proceed_when_unidentifiable=True)
    estimate = model.estimate_effect(
        estimand,
        method_name="backdoor.cmde_jax.dowhy.Estimator",
        confidence_intervals=True,
        method_params={"init_params": {"seed": 1}},
    )
    assert estimate.estimator.estimator.seed == 1
    assert abs(estimate.value - STUDY.effect.mean()) < 1
    for refuter, expected in (
        ("random_common_cause", estimate.value),
        ("data_subset_refuter", estimate.value),
        ("placebo_treatment_refuter", 0),
    ):
        random_state = np.random.RandomState(0)  # An integer would repeat one simulation.
        options = {"num_simulations": 2, "random_state": random_state, "placebo_type": "permute"}
        result = model.refute_estimate(estimand, estimate, method_name=refuter, **options)
        assert abs(result.new_effect - expected) < 1
