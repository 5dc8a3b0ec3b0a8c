"""A fit depends on the seed and the data, and not on row order, units or the control arm."""

import pickle

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cmde_jax import CMDE, SIN
from tests.estimators.studies import ROW_COUNT, add_sites, fit_clinic, fit_trial, simulate_trial

pytestmark = [
    pytest.mark.integration,
    pytest.mark.filterwarnings("ignore::cmde_jax.errors.OverlapWarning"),
]
X, T, NOISE, Y = simulate_trial(0)
ORDER = np.random.default_rng(1).permutation(ROW_COUNT)


@pytest.mark.parametrize("engine", ["exact", "ensemble"])
def test_fit_depends_on_the_seed_and_not_on_units_or_x64_mode(engine):
    (table, t, y, _), expected = fit_clinic(0, engine)
    model = CMDE(seed=1, engine=engine).fit(y, t, X=table)
    assert not np.array_equal(model.effect(table), expected.effect(table))
    model.seed = 0
    rescaled = table.assign(age=12 * table.age)
    with jax.enable_x64(True):
        effect = model.fit(y / 1000, t.astype(bool), X=rescaled).effect(rescaled)
    assert_allclose(1000 * effect, expected.effect(table), rtol=1e-9)
    assert not jax.config.jax_enable_x64


def test_fit_is_invariant_to_row_order():
    model = CMDE().fit(Y[ORDER], T[ORDER], X=X.iloc[ORDER])
    assert_allclose(model.effects(X), fit_trial(0).effects(), atol=1e-6)
    assert_allclose(model.summary(), fit_trial(0).summary(), atol=1e-6)


@pytest.mark.parametrize(("control", "t"), [(1, T), (None, 1 - T)], ids=["control", "labels"])
def test_fit_negates_the_effects_when_the_arms_are_swapped(control, t):
    model = CMDE(control=control).fit(Y, t, X=X)
    expected = fit_trial(0)
    assert_allclose(model.effects()[["effect", "upper", "lower"]], -expected.effects(), atol=1e-6)
    assert_allclose(model.ate_interval()[::-1], -np.array(expected.ate_interval()), atol=1e-6)


def test_fit_with_three_arms_and_a_sampling_design_is_invariant_to_order():
    def fit_rows(rows, control):
        design = {"W": X[["b"]].iloc[rows], "sample_weight": 1.0 + ORDER[rows] % 5}
        return CMDE(control=control).fit(
            Y[rows] > 1, ORDER[rows] % 3, X=table.iloc[rows], groups=rows // 4, **design
        )

    table = add_sites(X[[]], 70)
    expected = fit_rows(np.arange(ROW_COUNT), control=0)
    model = fit_rows(ORDER, control=2)
    for method in (CMDE.effect_interval, CMDE.ate_interval):
        assert_allclose(method(model, table, T0=0, T1=1), method(expected, table, T1=1), atol=1e-5)


def test_sin_fit_is_invariant_to_row_order_and_to_pickling():
    table = X[list("abcd")]
    dose = X.a.to_numpy() + NOISE[ORDER]
    first, second = (
        SIN().fit(Y[rows], dose[rows], X=table.iloc[rows]) for rows in (ORDER, ORDER[::-1])
    )
    expected = first.effects(table, T0=0, T1=1)
    assert_allclose(second.effects(table, T0=0, T1=1), expected, atol=1e-6)
    assert_allclose(second.dose_response(), first.dose_response(), atol=1e-6)
    assert_array_equal(pickle.loads(pickle.dumps(first)).effects(table, T0=0, T1=1), expected)
