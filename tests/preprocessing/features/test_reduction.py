"""Tests of the reduction of wide tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cmde_jax.preprocessing.features.reduction import (
    COMPONENT_COUNT,
    SELECTED_COUNT,
    FeatureReducer,
)

X = np.random.default_rng(0).normal(size=(600, 200)).astype(np.float32)
NOISE = np.random.default_rng(1).normal(size=(600, 2))


@pytest.fixture(scope="module")
def reducer():
    """Return a reducer. Columns 5 and 50 predict the outcome, and 150 to 152 the treatment."""
    y = X[:, 5] + X[:, 50] * NOISE[:, 0]
    treatment = X[:, 150:153] + NOISE[:, 1:]
    return FeatureReducer.fit(X, y, treatment)


def test_feature_reducer_passes_narrow_table_unchanged():
    reducer = FeatureReducer.fit(X[:, :48], NOISE[:, 0], NOISE[:, 1:])
    assert_array_equal(reducer.transform(X[:, :48]), X[:, :48])
    assert reducer.map_indices((3, 47)) == (3, 47)


def test_feature_reducer_prepends_whitened_components_to_wide_table():
    output = FeatureReducer.fit(X[:, :128], NOISE[:, 0], NOISE[:, 1:]).transform(X[:, :128])
    assert_allclose(output[:, :COMPONENT_COUNT].std(axis=0), 1, atol=0.05)
    assert_array_equal(output[:, COMPONENT_COUNT:], X[:, :128])


def test_feature_reducer_selects_predictors_of_mean_variance_and_treatment(reducer):
    assert {5, 50, 150, 151, 152} <= set(reducer.selected_indices)
    assert len(reducer.selected_indices) <= SELECTED_COUNT + 3


def test_feature_reducer_maps_indices_of_selected_columns_only(reducer):
    assert_array_equal(reducer.transform(X)[:, reducer.map_indices((150, 5))], X[:, [150, 5]])
    dropped_index = np.setdiff1d(np.arange(200), reducer.selected_indices)[0]
    assert reducer.map_indices((5, dropped_index)) is None


def test_feature_reducer_confines_nan_to_its_selected_column(reducer):
    output = reducer.transform(np.where(np.arange(200) == 5, np.nan, X[:1]))
    assert tuple(np.flatnonzero(np.isnan(output))) == reducer.map_indices((5,))
