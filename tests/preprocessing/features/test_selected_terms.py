"""Tests of the forward selection of nonlinear terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.preprocessing.features.selected_terms import HINGE, SelectedTerms

X, NEW_X = np.random.default_rng(0).normal(size=(2, 500, 5))
NOISE = np.random.default_rng(1).normal(size=(500, 1))
SIGNALS = {
    "hinge": (lambda x: np.maximum(x[:, 1], 0), {1}),
    "step": (lambda x: 1.0 * (x[:, 2] > 0.4), {2}),
    "product": (lambda x: x[:, 0] * x[:, 3], {0, 3}),
    "sign_product": (lambda x: np.sign(x[:, 1] * x[:, 4]), {1, 4}),
}


@pytest.mark.parametrize(("signal", "columns"), SIGNALS.values(), ids=SIGNALS)
def test_selected_terms_recover_nonlinear_signal(signal, columns):
    selected = SelectedTerms.fit(X, signal(X)[:, None] + 0.2 * NOISE, max_count=1)
    assert set(selected.column_indices) == columns
    assert abs(np.corrcoef(selected.transform(NEW_X)[:, 0], signal(NEW_X))[0, 1]) > 0.95


def test_selected_terms_stop_before_max_count_for_noise():
    targets = np.random.default_rng(2).normal(size=(10, 500, 1))
    widths = [SelectedTerms.fit(X, noise, 25).transform(NEW_X).shape[1] for noise in targets]
    assert min(widths) == 0
    assert np.mean(widths) < 6


def test_selected_terms_are_standardized_on_training_rows():
    values = SelectedTerms.fit(X, X[:, :2] ** 2 + NOISE, max_count=2).transform(X)
    assert_allclose([values.mean(axis=0), values.std(axis=0)], [[0, 0], [1, 1]], atol=1e-12)


def test_selected_terms_drop_linear_terms_first():
    targets = 5 * X[:, :1] + np.maximum(X[:, 1:2], 0) + 0.2 * NOISE
    [[(shape, column, _)]] = SelectedTerms.fit(X, targets, max_count=1).terms
    assert (shape, column) == (HINGE, 1)
