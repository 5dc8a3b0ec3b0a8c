"""The evaluation functions on estimators fitted to `clinic`, whose true effects are known."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from cmde_jax import CMDE, evaluation
from cmde_jax.data.simulate import clinic
from cmde_jax.evaluation import Goal
from tests.estimators.assertions import assert_nominal_coverage, assert_width
from tests.estimators.studies import ROW_COUNT, compute_clinic_score_variance, fit_clinic

pytestmark = [
    pytest.mark.integration,
    pytest.mark.filterwarnings("ignore::cmde_jax.errors.OverlapWarning"),
]
STUDY = clinic(400, seed=1)  # The README's study, so that its held-out folds compile only once.
X, T, Y, _ = STUDY
SEEDS = range(8)


class DifferenceInMeans:
    """A baseline estimator that ignores confounding."""

    def fit(self, Y, T, X):
        self.difference = Y[T == 1].mean() - Y[T == 0].mean()

    def effect(self, X, T0, T1):
        return np.full(len(X), self.difference)


@pytest.fixture(scope="module")
def estimator():
    return CMDE().fit(Y, T, X=X)


@pytest.fixture(scope="module")
def held_out(estimator):
    return evaluation.held_out(estimator)


def test_importance_ranks_the_effect_modifiers_first(estimator):
    spread = evaluation.importance(estimator).set_index("column").spread
    assert spread.index[0] == "age"
    assert spread.smoker > 2 * spread.site


def test_subgroups_gives_ate_intervals_at_the_sidak_level(estimator):
    subgroups = evaluation.subgroups(estimator, "smoker", alpha=0.01)
    for index, rows in X.groupby(X.smoker.astype(int)):
        bounds = estimator.ate_interval(rows, alpha=1 - 0.99**0.5)
        assert_allclose(
            subgroups.iloc[index, 2:].astype(float), [len(rows), np.mean(bounds), *bounds]
        )
    assert evaluation.subgroups(estimator, "age").rows.between(90, 110).all()


def test_projection_has_nominal_coverage_and_an_efficient_width():
    population = clinic(100_000, seed=100)
    columns = ["age", "smoker"]
    x = population.X[columns].to_numpy(float)
    slopes = np.linalg.lstsq(x - x.mean(axis=0), population.effect)[0]
    score_std = np.sqrt(compute_clinic_score_variance(population.X).mean())
    tables = [evaluation.projection(fit_clinic(seed, "ensemble")[1], columns) for seed in SEEDS]
    for index, slope in enumerate(slopes):
        bounds = np.transpose([(table.lower[index], table.upper[index]) for table in tables])
        assert_nominal_coverage(bounds, slope)
        assert_width(bounds, score_std / x[:, index].std() / np.sqrt(ROW_COUNT))


def test_effect_curve_follows_the_true_curve_with_the_width_of_a_typical_row():
    """The bounds are means of the rows' bounds, so they are wider than those of the mean."""
    for study, model in (fit_clinic(seed, "ensemble") for seed in range(3)):
        curve = evaluation.effect_curve(model, "age")
        truth = 1 + 3 * study.X.smoker.mean() + 6 * expit((50 - curve.value) / 5)
        assert ((curve.lower < truth) & (truth < curve.upper)).mean() > 0.9
        assert curve.effect.iloc[0] - curve.effect.iloc[-1] > 4
        row_width = np.ptp(model.effect_interval(), axis=0).mean()
        assert (curve.upper - curve.lower).mean() == pytest.approx(row_width, rel=0.2)


def test_balance_shows_that_weighting_removes_the_confounding(estimator):
    balance = evaluation.balance(estimator).set_index("column").loc["severity"]
    assert balance.before > 0.5
    assert abs(balance.after) < 0.1


def test_evaluation_recovers_missing_extreme_and_text_values_from_the_estimator():
    table, t, y, _ = clinic(ROW_COUNT, seed=0)
    age = table.age.where(table.age > 25)
    severity = table.severity**6
    table = table.drop(columns="smoker").assign(age=age, severity=severity)
    model = CMDE().fit(y, t, X=table.assign(site=table.site.str.title()))
    by_site, by_age = (evaluation.subgroups(model, name) for name in ("site", "age"))
    assert dict(by_site[["subgroup", "rows"]].values) == dict(table.site.str.title().value_counts())
    assert by_age.set_index("subgroup").rows["(missing)"] == age.isna().sum()
    assert evaluation.effect_curve(model, "age").value.isin(age).all()
    arms = severity.groupby(t)
    expected = np.diff(arms.mean()).item() / np.sqrt(arms.var(ddof=0).mean())
    balance = evaluation.balance(model).set_index("column")
    assert balance.before["severity"] == pytest.approx(expected, rel=1e-4)


def test_policy_and_policy_tree_treat_the_rows_whose_benefit_exceeds_the_cost(estimator):
    goal = Goal(worth=10, costs=45)
    policy = evaluation.policy(estimator, X, goal)
    tree = evaluation.policy_tree(estimator, goal)
    for arms in (policy.arm, tree.predict(X)):
        assert np.mean(arms == (STUDY.effect > 4.5)) > 0.85
    assert re.search(r"If age ≤ \d+[^:]*: 1", str(tree))
    assert_array_equal(policy.helps > 0.975, estimator.effect_interval(X)[0] > 0)


def test_policy_spends_its_budget(estimator):
    assert evaluation.policy(estimator, goal=Goal(budget=0.25)).arm.sum() == len(X) / 4


def test_losses_rank_the_estimator_above_a_confounded_baseline(held_out):
    gain = evaluation.losses(held_out, {"naive": DifferenceInMeans()}).set_index("estimator").gain
    assert gain.cmde > 0 > gain.naive


def test_heterogeneity_tests_reject_on_training_folds_and_on_new_rows(estimator, held_out):
    new = clinic(300, seed=100)
    for rows in (held_out, evaluation.held_out(estimator, new.Y, new.T, X=new.X)):
        assert evaluation.heterogeneity_tests(rows).p_value.max() < 0.01
