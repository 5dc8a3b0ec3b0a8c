"""Encoding of a discrete treatment."""

import numpy as np
import pytest

from cmde_jax import InputError
from tests.preprocessing.studies import T, X, Y, assert_arrays_equal, read_clinic, read_inputs


@pytest.mark.parametrize(
    "arguments",
    [
        {"T": T + 5.0},
        {"T": np.where(T, "True", "False")},
        {"T": np.where(T, "active ", "placebo"), "control": "placebo"},
        {"T": np.where(T, "+", "-"), "control": "-"},
        {"T": np.float32(T + 0.1), "control": 0.1},
        {"T": np.where(T, "2021-01-01", "2020-01-01"), "control": "2020-01-01"},
        {"T": 1 - T, "control": 1},
    ],
)
def test_read_arms_is_invariant_to_labels(arguments):
    assert_arrays_equal(read_clinic(**arguments), read_clinic())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"T": [None, *T[1:]]}, "treatment is missing in row 1 "),
        ({"T": np.ones(60)}, "single arm"),
        ({"T": Y}, "60 distinct values"),
        ({"T": X.site}, "control must be named: one of 'north', 'south', 'west'"),
        ({"T": X.site, "control": "east"}, "'east', which is not an arm"),
        ({"T": ["A", "a", "b"] * 20, "control": "b"}, "differ only in letter case"),
    ],
)
def test_read_arms_rejects_invalid_treatment(arguments, message):
    with pytest.raises(InputError, match=message):
        read_clinic(**arguments)


def test_read_arms_separates_codes_that_are_numerically_equal():
    study = read_inputs(Y, np.where(T == 1, "1.1", "1.10"), control="1.1")
    assert study.arms.labels == ("1.1", "1.10")
