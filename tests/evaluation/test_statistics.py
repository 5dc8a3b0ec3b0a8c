"""Weighted and clustered estimates, against closed forms and NumPy."""

import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose

from cmde_jax.causal.sampling import SamplingDesign
from cmde_jax.evaluation.statistics import estimate_means, estimate_slopes
from tests.problems import seeds


@given(seeds)
def test_estimate_means_standard_error_ignores_duplicates_within_a_cluster(seed):
    values = np.random.default_rng(seed).normal(size=(30, 1))
    independent = estimate_means(values, SamplingDesign(np.ones(30)))
    clustered = estimate_means(values.repeat(3, 0), SamplingDesign(np.ones(90), np.arange(90) // 3))
    assert_allclose(independent.standard_error, values.std(ddof=1) / 30**0.5)
    assert_allclose(clustered.standard_error, independent.standard_error)


@given(seeds)
def test_estimate_slopes_treats_integer_weights_as_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=30)
    terms = rng.normal(size=(30, 2))
    counts = rng.integers(1, 4, 30)
    design = np.column_stack([np.ones(30), terms]).repeat(counts, axis=0)
    expected = np.linalg.lstsq(design, y.repeat(counts))[0][1:]
    assert_allclose(estimate_slopes(y, terms, SamplingDesign(1.0 * counts)).value, expected)
