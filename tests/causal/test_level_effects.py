"""The random effects of a column with many levels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.causal.level_effects import _fit_column


def test_level_effects_recover_variances_and_are_calibrated():
    rng = np.random.default_rng(0)
    codes = np.arange(6000) % 1000
    t = rng.integers(2, size=6000)
    baselines, effects = rng.normal(0, [[2], [1]], (2, 1000))
    residuals = rng.normal(baselines[codes] + (t - 0.5) * effects[codes])
    mean, covariance = _fit_column(codes, 1000, t, residuals, np.ones(6000))
    signs = np.array([-1, 1])
    variances = covariance @ signs @ signs
    assert_allclose([covariance[-1].mean(), variances[-1]], [4, 1], rtol=0.15)
    z = (mean[:-1] @ signs - effects) / np.sqrt(variances[:-1])
    assert z.std() == pytest.approx(1, abs=0.1)
    assert np.std(mean[:-1].mean(axis=1) - baselines) == pytest.approx(6**-0.5, rel=0.15)
