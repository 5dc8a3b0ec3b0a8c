"""Validation of the training covariates, and the cost of reading them."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cmde_jax import InputError, InputWarning
from cmde_jax.preprocessing.parsing import InputColumn
from cmde_jax.preprocessing.table.covariates import read_covariates
from tests.preprocessing.studies import T, X, Y, assert_arrays_equal, read_clinic


@pytest.mark.parametrize(
    "arguments",
    [
        {"X": X.assign(smoker=np.where(X.smoker, "yes", "no"))},
        {"X": X.assign(site=X.site.where(T == 0, " " + X.site.str.upper()))},
        {"X": X.assign(constant=3.0, label="same", empty=np.nan)},
    ],
)
def test_read_covariates_ignores_spelling_and_constant_columns(arguments):
    assert_arrays_equal(read_clinic(**arguments), read_clinic())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X.to_dict("records")}, "lists or dicts"),
        ({"X": X.assign(age=["<50"] * 40 + list(X.age[40:]))}, "'age' should hold numbers"),
        ({"X": X.assign(age=["01-02-2020", "02-02-2020"] * 30)}, "YYYY-MM-DD"),
        ({"X": X.assign(age=["unknown", *X.age[1:]])}, "'age' should hold numbers.*'unknown'"),
        ({"X": X.assign(age=[f"${age:.0f}" for age in X.age])}, "'age' should hold numbers"),
        ({"X": X.assign(age=[f"{age:.0f} years" for age in X.age])}, "'age' should hold numbers"),
        ({"X": X.assign(age=[-np.inf, *X.age[1:]])}, "'age' is infinite"),
    ],
)
def test_read_covariates_rejects_invalid_cells(arguments, message):
    with pytest.raises(InputError, match=message):
        read_clinic(**arguments)


@pytest.fixture
def call_counts(monkeypatch):
    """Count the evaluations of each cached property of `InputColumn`, by column name."""

    def count_calls(cached_property):
        counts = Counter()
        compute = cached_property.func

        def compute_and_count(column):
            counts[column.series.name] += 1
            return compute(column)

        monkeypatch.setattr(cached_property, "func", compute_and_count)
        return counts

    return count_calls(InputColumn.parsed), count_calls(InputColumn.factorized)


def test_each_column_is_parsed_once_at_fit_and_at_prediction(call_counts):
    parse_counts, factorize_counts = call_counts
    numeric = {
        "age": X.age,
        "income": [f"{age:.2f}".replace(".", ",") for age in X.age],
        "visit": ["31/01/2020", "13/02/2020", ""] * 20,
    }
    categorical = {
        "site": X.site,
        "ward": pd.Categorical([1, 2, 3] * 20),
        "store_id": (np.arange(60) % 25).astype(str),
    }
    frame = pd.DataFrame(numeric | categorical | {"name": [f"p{index}" for index in range(60)]})
    with pytest.warns(InputWarning, match="'name' is left out"):
        encoder, table = read_covariates(frame, T, Y)
    assert parse_counts == dict.fromkeys(frame, 1)
    assert [factorize_counts[name] for name in frame] == [0, 1, 1, 1, 1, 1, 1]

    parse_counts.clear()
    factorize_counts.clear()
    assert_array_equal(encoder.read(frame)[:], table[:])
    assert parse_counts == dict.fromkeys(numeric, 1)
    assert factorize_counts == dict.fromkeys(["income", "visit", *categorical], 1)
