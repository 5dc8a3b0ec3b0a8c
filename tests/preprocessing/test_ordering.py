"""Tests that the orders of rows and arms depend on their values alone."""

import itertools

import numpy as np
from numpy.testing import assert_array_equal

from cmde_jax.preprocessing.ordering import order_arms, order_rows, project_rows


def test_project_rows_separates_distinct_binary_rows():
    x = np.array(list(itertools.product([0.0, 1.0], repeat=10)))
    assert len(np.unique(project_rows(x))) == len(x)


def test_order_rows_is_invariant_to_input_order():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(50, 2))
    y = rng.normal(size=50)  # Only `y` separates equal rows.
    permutation = rng.permutation(50)
    assert_array_equal(permutation[order_rows(x[permutation], y[permutation])], order_rows(x, y))


def test_order_rows_returns_shuffled_permutation():
    order = order_rows(np.arange(200.0)[:, None])
    assert_array_equal(np.sort(order), np.arange(200))
    assert abs(np.corrcoef(order, np.arange(200))[0, 1]) < 0.25


def test_order_arms_sorts_by_row_count_then_each_tie_breaker():
    t = np.array([0, 1, 2, 3, 3])
    first, second = np.array([2.0, 1, 1, 9, 9]), np.array([0.0, 5, 4, 9, 9])
    assert_array_equal(order_arms(t, first, second), [3, 2, 1, 0])
