"""The accuracy of `CMDE` on continuous outcomes, and the coverage and width of its intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from cmde_jax import CMDE, evaluation
from cmde_jax.data.simulate import clinic
from tests.estimators.assertions import (
    Z_95,
    assert_bounds_agree,
    assert_calibrated,
    assert_nominal_coverage,
    assert_width,
    compute_rms,
)
from tests.estimators.studies import (
    ROW_COUNT,
    compute_clinic_score_variance,
    draw_covariates,
    fit_clinic,
    fit_trial,
    simulate_trial,
)

pytestmark = pytest.mark.integration
NEW = clinic(200, seed=100)


@pytest.fixture(scope="module")
def clinic_fits():
    return [fit_clinic(seed, "ensemble") for seed in range(16)]


def test_effect_beats_the_best_constant_with_calibrated_intervals(clinic_fits):
    bounds = np.stack([model.effect_interval(NEW.X) for _, model in clinic_fits], axis=1)
    assert compute_rms(bounds.mean(axis=0) - NEW.effect) < 0.6 * NEW.effect.std()
    assert_calibrated(bounds, NEW.effect)


@pytest.mark.parametrize("subset", ["all", "treated", "smokers"])
def test_ate_interval_has_nominal_coverage_and_an_efficient_width(clinic_fits, subset):
    bounds, truths, standard_errors = [], [], []
    for study, model in clinic_fits:
        mask = {"all": study.T >= 0, "treated": study.T == 1, "smokers": study.X.smoker}[subset]
        bounds.append(model.ate_interval(study.X[mask], population=False))
        truths.append(study.effect[mask].mean())
        # The efficiency bound weights each row by its probability of being in the subset.
        weights = expit(0.5 * (study.X.severity - 4)) if subset == "treated" else 1.0 * mask
        variance = weights**2 @ compute_clinic_score_variance(study.X) / weights.sum() ** 2
        standard_errors.append(np.sqrt(variance))
    assert_nominal_coverage(np.transpose(bounds), truths)
    assert_width(np.transpose(bounds), standard_errors)


def test_ate_interval_covers_the_population_effect_and_not_the_unadjusted_one(clinic_fits):
    population = clinic(100_000, seed=100)
    bounds = np.transpose([model.ate_interval() for _, model in clinic_fits])
    variance = compute_clinic_score_variance(population.X).mean() + population.effect.var()
    assert_nominal_coverage(bounds, population.effect.mean())
    assert_width(bounds, np.sqrt(variance / ROW_COUNT))
    assert np.polyfit(population.T, population.Y, 1)[0] < bounds[0].min()


@pytest.mark.parametrize("seed", range(2))
def test_ensemble_intervals_agree_with_the_exact_engine(seed):
    """Agreement on the same data extends the coverage tests to the ensemble."""
    study, exact = fit_clinic(seed, "exact")
    _, ensemble = fit_clinic(seed, "ensemble")
    assert ensemble.engine_ == "ensemble"
    assert_bounds_agree(ensemble.effect_interval(NEW.X), exact.effect_interval(NEW.X))
    for rows in (study.X, study.X[study.T == 1], study.X[study.X.smoker]):
        assert_bounds_agree(ensemble.ate_interval(rows), exact.ate_interval(rows))


def test_ate_interval_for_the_population_adds_the_sampling_variance_of_the_rows():
    def compute_variance(rows, population):
        return (np.ptp(model.ate_interval(rows, population=population)) / (2 * Z_95)) ** 2

    model = fit_trial(0)
    X, *_ = simulate_trial(0)
    for rows in (X, X[:100], draw_covariates(np.random.default_rng(1), row_count=50)):
        added_variance = compute_variance(rows, True) - compute_variance(rows, False)
        assert added_variance == pytest.approx(np.var(2 * rows.c) / len(rows), rel=0.25)
    for population in (True, False):
        subgroup = evaluation.subgroups(model, np.zeros(ROW_COUNT), population=population)
        for table in (model.summary(population=population), subgroup):
            assert_allclose(table[["lower", "upper"]], [model.ate_interval(population=population)])


def test_ate_interval_covers_the_experimental_effect_in_the_nsw_data():
    data = pytest.importorskip("causaldata").nsw_mixtape.load_pandas().data
    model = CMDE().fit(data.re78, data.treat, X=data.drop(columns=["re78", "treat"]))
    lower, upper = model.ate_interval()
    assert 0 < lower < 1794 < upper < 3600
    assert_width((lower, upper), np.hypot(*data.groupby("treat").re78.sem()))
