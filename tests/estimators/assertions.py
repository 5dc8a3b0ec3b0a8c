"""Assertions on 95% intervals, which bound their coverage and their width from both sides.

Every accepted range of widths spans a factor of 2. If some intervals pass, the same intervals at
twice or at half their width therefore fail.
"""

import numpy as np
from scipy.stats import binomtest, norm

Z_95, Z_50 = norm.ppf([0.975, 0.75])
# Of the width to that of an exactly calibrated interval. Undercoverage is the worse fault.
MIN_WIDTH_RATIO = 0.8
SIGNIFICANCE_LEVEL = 0.005  # Of each binomial test of coverage.


def compute_rms(values):
    return np.sqrt(np.mean(np.square(np.asarray(values))))


def compute_coverage(bounds, truth, z=Z_95):
    """Return the fraction of the 95% `bounds` that cover `truth` when rescaled to `z` errors."""
    lower, upper = np.asarray(bounds)
    return np.mean(np.abs(lower + upper - 2 * np.asarray(truth)) < (upper - lower) * z / Z_95)


def assert_width(bounds, standard_error, min_ratio=MIN_WIDTH_RATIO):
    """Assert that the width is `min_ratio` to `2 * min_ratio` times what `standard_error` gives."""
    lower, upper = np.asarray(bounds)
    ratio = compute_rms(upper - lower) / (2 * Z_95 * compute_rms(standard_error))
    assert min_ratio < ratio < 2 * min_ratio, f"The width ratio is {ratio:.2f}."


def assert_calibrated(bounds, truth, min_ratio=MIN_WIDTH_RATIO):
    """Assert that the intervals of many rows cover `truth`, at a width that matches their error.

    The errors within one data set are correlated, so pool the rows of several.

    Args:
        bounds: The lower and upper 95% bounds, along the first axis.
        truth: The true values.
        min_ratio: See `assert_width`.
    """
    coverage_95, coverage_50 = (compute_coverage(bounds, truth, z) for z in (Z_95, Z_50))
    assert_width(bounds, np.mean(bounds, axis=0) - np.asarray(truth), min_ratio)
    assert coverage_95 > 0.9, f"The 95% intervals cover {coverage_95:.1%}."
    assert 0.35 < coverage_50 < 0.8, f"The 50% intervals cover {coverage_50:.1%}."


def assert_nominal_coverage(bounds, truth):
    """Assert that intervals from independent data sets cover at the levels of 95% and 50%."""
    count = len(bounds[0])
    for level, z in ((0.95, Z_95), (0.5, Z_50)):
        covered_count = round(count * compute_coverage(bounds, truth, z))
        p_value = binomtest(covered_count, count, level).pvalue
        assert p_value > SIGNIFICANCE_LEVEL, f"{covered_count} of {count} cover at {level:.0%}."


def assert_bounds_agree(bounds, expected_bounds, tolerance=0.1):
    """Assert that `bounds` are within `tolerance` widths of `expected_bounds`, on average."""
    width = compute_rms(np.ptp(expected_bounds, axis=0))
    difference = compute_rms(np.subtract(bounds, expected_bounds)) / width
    assert difference < tolerance, f"The bounds differ by {difference:.2f} widths."
