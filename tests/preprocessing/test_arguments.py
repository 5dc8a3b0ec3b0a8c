"""Validation of the arguments of `fit` against each other."""

import numpy as np
import pytest

from cmde_jax import InputError
from cmde_jax.preprocessing.arguments import FitArguments, drop_shared_columns, read_weights
from tests.preprocessing.studies import T, X, Y, read_clinic


def test_validate_row_count_rejects_small_sample():
    with pytest.raises(InputError, match=r"Y has 5 usable rows.*at least 10"):
        read_clinic(Y[:5], T[:5], X[:5])


@pytest.mark.parametrize("weight", [-1.0, np.nan])
def test_read_weights_rejects_negative_or_missing_weight(weight):
    with pytest.raises(InputError, match=f"negative or missing in row 2 .*{weight}.*sample_weight"):
        read_weights([1, weight, 0])


def test_drop_zero_weights_selects_rows_of_every_container():
    arguments = FitArguments([1, 2, 3], np.arange(3), {"a": list("abc")}, sample_weight=[1, 0, 2])
    selected = arguments._replace(propensity=0.5).drop_zero_weights()
    assert selected.Y == [1, 3]
    assert selected.T.tolist() == [0, 2]
    assert selected.X == {"a": ["a", "c"]}
    assert selected.propensity == 0.5
    with pytest.raises(InputError, match="Y has 3, T has 2"):
        arguments._replace(T=[0, 1]).drop_zero_weights()


def test_drop_shared_columns_sorts_remaining_columns_and_rejects_conflict():
    assert list(drop_shared_columns(X[["site", "age", "severity"]], X.age)) == ["severity", "site"]
    with pytest.raises(InputError, match="different columns named 'age'"):
        drop_shared_columns(X.assign(age=X.age + 1), X)
