"""Exclusion of identifiers, row counters and copies of the treatment or the outcome."""

import numpy as np
import pytest

from cmde_jax import InputWarning
from tests.preprocessing.studies import T, X, Y, assert_arrays_equal, read_clinic, read_inputs

RNG = np.random.default_rng(0)
SORTED_ARMS = np.arange(200) // 100
OUTCOMES = SORTED_ARMS + RNG.normal(size=200)


def read_column(values, order=slice(None)):
    return read_inputs(OUTCOMES[order], SORTED_ARMS[order], {"column": np.array(values)[order]})


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        ({"patient_id": np.arange(60) * 7}, "an identifier"),
        ({"name": [f"p{i}" for i in range(60)]}, "an identifier"),
        ({"group": np.where(T, "drug", "none")}, "copy of the treatment"),
        ({"drug": np.where(T, "aspirin", "")}, "copy of the treatment"),
        ({"dose": np.r_[np.nan, T[1:]]}, "copy of the treatment"),
        ({"rounded": Y.round(2)}, "copy of the outcome"),
        ({"case_id": [f"{i}/2021" for i in range(60)]}, "an identifier"),
        ({"account_id": 1234567890123456789 + np.arange(60)}, "an identifier"),
        ({"pounds": 2.2 * Y}, "copy of the outcome"),
    ],
)
def test_leak_or_identifier_is_excluded_with_warning(column, reason):
    with pytest.warns(InputWarning, match=reason):
        assert_arrays_equal(read_clinic(X=X.assign(**column)), read_clinic())


def test_row_counter_is_excluded_from_array():
    with pytest.warns(InputWarning, match="'1' is left out: it looks like an identifier"):
        read_inputs(Y, T, np.column_stack([X.age, np.arange(len(Y))[::-1]]))


@pytest.mark.parametrize("order", [slice(None), RNG.permutation(200)], ids=["sorted", "shuffled"])
@pytest.mark.parametrize(
    "counter",
    [np.arange(1, 201), 5000 - np.arange(200), np.sort(RNG.choice(700, 200, replace=False))],
    ids=["from 1", "descending", "with gaps"],
)
def test_row_counter_is_excluded_under_any_name(counter, order):
    with pytest.warns(InputWarning, match="'column' is left out"):
        assert read_column(counter, order).encoder.columns == ()


@pytest.mark.parametrize(
    "values",
    [
        np.argsort(np.argsort(RNG.normal(SORTED_ARMS))),
        np.sort(RNG.choice(10**6, 200, replace=False)),
        44_000 + RNG.permutation(200),
    ],
    ids=["rank that confounds", "sorted incomes", "date serials"],
)
def test_row_counter_check_accepts_distinct_integer_measurements(values):
    assert len(read_column(values).encoder.columns) == 1
