"""Barely usable data gets intervals as wide as its uncertainty, and oversized data an error."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ttest_ind

from cmde_jax import CMDE, SIN, InputError, OverlapWarning
from tests.estimators.assertions import (
    Z_95,
    assert_nominal_coverage,
    assert_width,
    compute_coverage,
)

pytestmark = pytest.mark.filterwarnings("ignore::cmde_jax.errors.OverlapWarning")
T = np.arange(10) % 2
IS_FIRST_ROW = np.arange(10) == 0
EFFECT = 2


def simulate_ten_rows(seed):
    """Return `Y`, and an `X` with more columns than rows."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(10, 14))
    return x[:, 0] + EFFECT * T + rng.normal(size=10), x


def compute_t_interval_width(y, t):
    """Return the width of Student's 95% interval, which ignores the covariates."""
    return np.ptp(ttest_ind(y[t == 1], y[t == 0]).confidence_interval())


@pytest.mark.integration
@pytest.mark.parametrize(
    ("y_outlier", "x_outlier"),
    [(0, 0), (1e12, 0), (0, 1e30)],
    ids=["no outlier", "outcome outlier", "covariate outlier"],
)
def test_intervals_of_ten_rows_cover_at_the_width_of_a_t_interval(y_outlier, x_outlier):
    ate_bounds, effect_bounds, t_widths = [], [], []
    for y, x in map(simulate_ten_rows, range(6)):
        y = y + y_outlier * IS_FIRST_ROW
        model = CMDE().fit(y, T, X=x + x_outlier * IS_FIRST_ROW[:, None])
        ate_bounds.append(model.ate_interval())
        effect_bounds.append(model.effect_interval())
        t_widths.append(compute_t_interval_width(y, T))
    standard_errors = np.divide(t_widths, 2 * Z_95)
    assert_nominal_coverage(np.transpose(ate_bounds), EFFECT)
    assert_width(np.transpose(ate_bounds), standard_errors)
    # One row's effect is about as uncertain as the average, or more.
    assert compute_coverage(np.hstack(effect_bounds), EFFECT) > 0.9
    assert_width(np.hstack(effect_bounds), standard_errors, min_ratio=0.95)


@pytest.mark.integration
def test_intervals_scale_with_an_outcome_whose_variance_underflows():
    y, x = simulate_ten_rows(0)
    model, expected = CMDE().fit(1e-200 * y, T, X=x), CMDE().fit(y, T, X=x)
    for method in (CMDE.effect_interval, CMDE.ate_interval):
        assert_allclose(np.multiply(1e200, method(model)), method(expected), rtol=1e-6)


@pytest.mark.integration
def test_intervals_do_not_collapse_on_duplicate_rows():
    """Exact duplicates look noiseless, but only four of the ten rows are distinct."""
    y, x = simulate_ten_rows(0)
    rows = np.arange(10) % 4
    model = CMDE().fit(y[rows], T, X=x[rows])
    lower, upper = np.column_stack([model.effect_interval(), model.ate_interval()])
    assert np.all((lower < EFFECT) & (upper > EFFECT))
    assert np.all(upper - lower > compute_t_interval_width(y[rows], T))
    assert np.ptp(model.ate_interval()) < compute_t_interval_width(y[:4], T[:4])


@pytest.mark.integration
def test_ate_interval_of_an_arm_with_one_row_is_as_wide_as_the_noise():
    y = np.array([0, -1.5, -1, -0.5, -0.2, 0, 0.2, 0.5, 1, 1.5])  # The treated row is at the mean.
    with pytest.warns(OverlapWarning, match="effective sample size of [19] row"):
        bounds = CMDE().fit(y, IS_FIRST_ROW).ate_interval()
    assert_width(bounds, y.std(), min_ratio=1)


@pytest.mark.parametrize(
    ("estimator_type", "t", "column_count", "message"),
    [
        (CMDE, T, 100_000, "100,000 columns, and the limit is 3,000"),
        (SIN, np.arange(10.0), 100_000, "limit is 30,000"),
        (CMDE, np.arange(100_000), 1, "limit is 20 arms"),
        (CMDE, np.arange(100_000) % 2, 1000, r"2\.5 GB, and [01]\.\d GB are free"),
    ],
    ids=["columns", "SIN columns", "arms", "memory"],
)
def test_fit_checks_size_limits_before_parsing_any_column(
    estimator_type, t, column_count, message, monkeypatch
):
    """Every column is a copy of `Y`, so parsing would exclude it and raise an `InputWarning`."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=19 * 10**8))
    y = np.random.default_rng(0).normal(size=len(t))
    with pytest.raises(InputError, match=message):
        estimator_type().fit(y, t, X=np.broadcast_to(y[:, None], (len(y), column_count)))
