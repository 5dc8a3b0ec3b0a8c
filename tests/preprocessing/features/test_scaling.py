"""Tests of the standardisation of columns."""

import numpy as np
from numpy.testing import assert_allclose

from cmde_jax.preprocessing.features.scaling import Scaler

X = np.array([[0.0, 3.0, 5.0], [2.0, 9.0, 5.0]])


def test_scaler_standardizes_columns_and_zeroes_constant_ones():
    assert_allclose(Scaler.fit(X).transform(np.array([[3.0, 3.0, 99.0]])), [[2, -1, 0]])


def test_scaler_with_shared_scale_keeps_relative_standard_deviations():
    stds = Scaler.fit(X, shared_scale=True).transform(X).std(axis=0)
    assert_allclose(stds, np.array([1, 3, 0]) / np.sqrt(10 / 3))
