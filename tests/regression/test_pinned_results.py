"""A fit of each kind gives the pinned results, and so does its saved copy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax import CMDE, load
from tests.regression.cases import CASES, EXPECTED_PATH, compute_results

# Inference amplifies rounding errors, which depend on the processor and on the version of JAX.
# On the machine that recorded the results, `python -m tests.regression` is exact to 1e-5.
RELATIVE_TOLERANCE = 0.03
# A rounding error can send the chains of `CMDE` down another path. Another path changes an average
# by up to 6% of its table's largest entry, and a row's effect by up to 25%. These allow twice that.
AVERAGE_TOLERANCE, ROW_TOLERANCE = 0.12, 0.5
SLOW_CASES = ("exact", "binary", "large", "images", "binary_dose")
AVERAGES = ("summary", "balance", "sensitivity")


def get_tolerance(estimator, key):
    if not isinstance(estimator, CMDE):
        return RELATIVE_TOLERANCE
    return AVERAGE_TOLERANCE if key.endswith(AVERAGES) else ROW_TOLERANCE


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore::cmde_jax.errors.OverlapWarning")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW_CASES)) for n in CASES]
)
def test_fit_matches_the_pinned_results_before_and_after_saving(name, tmp_path):
    estimator = CASES[name].fit()
    estimator.save(tmp_path / "model.npz")
    actual, loaded = (compute_results(name, e) for e in (estimator, load(tmp_path / "model.npz")))
    with np.load(EXPECTED_PATH) as expected:
        for key, value in actual.items():
            tolerance = get_tolerance(estimator, key) * np.abs(expected[key]).max()
            assert_allclose(value, expected[key], atol=tolerance, rtol=0, err_msg=key)
            assert_allclose(loaded[key], value, atol=1e-5, err_msg=key)
