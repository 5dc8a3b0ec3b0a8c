"""The study design arguments of `CMDE.fit`: weights, clusters, confounders and propensities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from cmde_jax import CMDE, InputError, OverlapWarning, evaluation, load
from cmde_jax.data.simulate import clinic
from tests.estimators.assertions import (
    assert_calibrated,
    assert_nominal_coverage,
    assert_width,
    compute_rms,
)
from tests.estimators.studies import (
    ROW_COUNT,
    compute_clinic_score_variance,
    fit_clinic,
    simulate_trial,
)

pytestmark = pytest.mark.filterwarnings("ignore::cmde_jax.errors.OverlapWarning")
STUDY = clinic(ROW_COUNT, seed=0)
X, T, Y, _ = STUDY
# Each weighted fit permutes these, so that the effective row count, and so the shapes, are equal.
WEIGHTS = np.where(np.arange(ROW_COUNT) < 120, 4, 1) * np.linspace(1, 1.1, ROW_COUNT)


@pytest.mark.integration
def test_fit_drops_rows_of_zero_weight_before_parsing_them():
    table = pd.concat([X, X[:7].assign(age="unknown")], ignore_index=True)
    y, t = np.append(Y, [np.nan] * 7), np.append(T, [5] * 7)
    model = CMDE().fit(y, t, X=table, sample_weight=np.repeat([0.3, 0], [ROW_COUNT, 7]))
    assert_array_equal(model.effect(X), fit_clinic(0, "ensemble")[1].effect(X))


@pytest.mark.integration
def test_sample_weight_of_any_scale_widens_the_ate_interval_by_the_design_effect():
    model, rescaled = (CMDE().fit(Y, T, X=X, sample_weight=k * WEIGHTS) for k in (1, 1e7 / 3))
    assert_array_equal(rescaled.effects(X), model.effects(X))
    assert model.ate(X) == pytest.approx(model.ate())
    assert np.ptp(model.ate_interval()) > np.ptp(fit_clinic(0, "ensemble")[1].ate_interval())


@pytest.mark.integration
def test_sample_weight_moves_the_ate_to_the_weighted_population():
    bounds, truths, shifts, variances = [], [], [], []
    for study, unweighted in (fit_clinic(seed, "ensemble") for seed in range(6)):
        weights = WEIGHTS[study.X.age.argsort().argsort()]  # The young have the large weights.
        model = CMDE().fit(study.Y, study.T, X=study.X, sample_weight=weights)
        bounds.append(model.ate_interval(population=False))
        truths.append(np.average(study.effect, weights=weights))
        shifts.append([model.ate() - unweighted.ate(), truths[-1] - study.effect.mean()])
        variances.append(weights**2 @ compute_clinic_score_variance(study.X) / weights.sum() ** 2)
    assert_nominal_coverage(np.transpose(bounds), truths)
    assert_width(np.transpose(bounds), np.sqrt(variances))
    shift, expected_shift = np.mean(shifts, axis=0)
    assert shift == pytest.approx(expected_shift, rel=0.3)


@pytest.mark.integration
def test_groups_widen_the_intervals_to_the_error_of_the_cluster_means():
    groups = np.arange(ROW_COUNT) // 10
    bounds = []
    t = groups % 2
    for rng in map(np.random.default_rng, range(6)):
        y = rng.normal(np.choose(t, STUDY.means.T) + 5 * rng.normal(size=30)[groups])
        clustered = CMDE().fit(y, t, X=X, groups=groups)
        bounds.append(clustered.ate_interval())
    assert_nominal_coverage(np.transpose(bounds), STUDY.effect.mean())
    assert_width(np.transpose(bounds), 5 * np.sqrt(2 / 15))  # Each arm has 15 clusters.
    naive = CMDE().fit(y, t, X=X)
    assert np.ptp(clustered.ate_interval()) > 2 * np.ptp(naive.ate_interval())
    assert np.ptp(clustered.effect_interval(), 0).mean() > np.ptp(naive.effect_interval(), 0).mean()


@pytest.mark.integration
def test_effect_averages_over_the_confounders_in_w(tmp_path):
    bounds, truths = [], []
    for table, t, y, _ in (clinic(ROW_COUNT, seed=seed) for seed in range(6)):
        model = CMDE().fit(y, t, X=table[["age"]], W=table)
        bounds.append(model.effect_interval(table[["age"]].to_numpy()))
        truths.append(1 + 6 * expit((50 - table.age) / 5) + 3 * table.smoker.mean())
    assert (model.covariates_, model.confounders_) == (("age",), ("severity", "site", "smoker"))
    assert_calibrated(np.stack(bounds, axis=1), truths)
    assert compute_rms(np.mean(bounds, axis=1) - truths) < 0.4 * np.std(truths)
    model.save(tmp_path / "model")
    assert_allclose(load(tmp_path / "model").effect(table), model.effect())


@pytest.mark.integration
def test_effect_averages_over_a_confounder_that_depends_on_an_interaction():
    table, t, noise, _ = simulate_trial(0)
    effect = 2 * table.a * table.b
    w = (effect + 0.5 * table.e).rename("w")
    model = CMDE().fit(t * w + noise, t, X=table.drop(columns="e"), W=w)
    assert compute_rms(model.effect() - effect) < 0.2 * effect.std()


@pytest.mark.integration
def test_effect_without_x_is_the_ate():
    model = CMDE().fit(Y, T, W=X.drop(columns="smoker"))
    assert_allclose(model.effect(), [model.ate()])
    assert model.ate() == pytest.approx(STUDY.effect.mean(), abs=1)


@pytest.mark.integration
def test_fit_warns_and_widens_the_intervals_where_no_row_is_treated():
    t = T * (X.age < 65)
    noise = Y - np.choose(T, STUDY.means.T)
    with pytest.warns(OverlapWarning, match="Overlap is poor.* arm 1"):
        model = CMDE().fit(STUDY.means[:, 0] + 2 * t + noise, t, X=X)
    is_old, is_young = X.age >= 66, X.age < 60
    has_overlap = evaluation.overlap(model).answerable
    widths = np.ptp(model.effect_interval(), 0)
    assert not has_overlap[is_old].any()
    assert has_overlap[is_young].mean() > 0.9
    assert widths[is_old].mean() > 1.5 * widths[is_young].mean()
    assert np.ptp(model.ate_interval(X[is_old])) > 2 * np.ptp(model.ate_interval(X[is_young]))


@pytest.mark.integration
@pytest.mark.parametrize(
    "propensity",
    [0.3, [0.3] * ROW_COUNT, {1: 0.3, 0: 0.7}, pd.DataFrame({"1": [0.3] * ROW_COUNT, "0": 0.7})],
    ids=["scalar", "column", "mapping", "table"],
)
def test_fit_uses_a_known_propensity(propensity):
    overlap = evaluation.overlap(CMDE().fit(Y, T, X=X, propensity=propensity))
    assert_allclose(overlap[["propensity_0", "propensity_1"]], [[0.7, 0.3]] * ROW_COUNT)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_weight": 1.0 - 2 * T}, "negative or missing"),
        ({"sample_weight": np.zeros(ROW_COUNT)}, "0 usable rows"),
        ({"sample_weight": T[:9]}, "numbers of rows differ"),
        ({"groups": X.site}, "at least 5"),
        ({"groups": X.age.where(X.age > 30)}, "cluster is missing"),
        ({"propensity": 30}, "propensity must be non-negative"),
        ({"propensity": {0: 1.0}}, "for each arm"),
        ({"W": X.assign(age=X.age + 1)}, "different columns named 'age'"),
    ],
)
def test_fit_rejects_an_invalid_design(arguments, message):
    with pytest.raises(InputError, match=message):
        CMDE().fit(Y, T, X=X, **arguments)
