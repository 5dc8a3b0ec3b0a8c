"""Conversion and alignment of the containers that `fit` accepts."""

import numpy as np
import pandas as pd
import pytest

from cmde_jax import InputError
from cmde_jax.preprocessing.column_types import is_categorical
from cmde_jax.preprocessing.containers import to_frame, to_series
from cmde_jax.preprocessing.parsing import to_labels
from tests.preprocessing.studies import T, X, Y, assert_arrays_equal, read_clinic


@pytest.mark.parametrize(
    "arguments",
    [
        {"Y": Y[:, None], "T": T[:, None]},
        {"Y": list(Y), "T": T.astype(bool)},
        {"Y": pd.DataFrame({"y": Y}), "T": pd.Series(T, dtype="category")},
        {"X": X.convert_dtypes()},
        {"X": X.astype(str)},
        {"X": X.astype({"site": "category", "smoker": "category", "age": int})},
        {"X": X.to_numpy()},
        {"X": X.to_numpy().tolist()},
        {"X": X.to_dict("list")},
        {"X": X.set_axis(np.arange(60)[::-1] // 2)},
    ],
)
def test_to_frame_is_invariant_to_container_and_dtype(arguments):
    assert_arrays_equal(read_clinic(**arguments), read_clinic())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"Y": np.c_[Y, Y]}, "Y must be one column"),
        ({"X": X.set_axis(list("abca"), axis=1)}, "more than one column named 'a'"),
        ({"X": np.zeros((60, 2, 2))}, r"shape \(60, 2, 2\)"),
    ],
)
def test_to_frame_rejects_invalid_shape_or_names(arguments, message):
    with pytest.raises(InputError, match=message):
        read_clinic(**arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"Y": pd.Series(Y, X.index[::-1])}, "indexes of Y and X disagree"),
        ({"Y": pd.Series(Y), "X": {"age": X.age[::-1]}}, r"indexes of Y and X\['age'\] disagree"),
        ({"X": {"age": X.age, "site": ["a"]}}, "numbers of rows differ"),
        ({"Y": Y[1:]}, "Y has 59, T has 60"),
    ],
)
def test_validate_alignment_rejects_different_lengths_or_indexes(arguments, message):
    with pytest.raises(InputError, match=message):
        read_clinic(**arguments)


def test_to_frame_keeps_polars_types():
    pl = pytest.importorskip("polars")
    codes = ["101", "205", "101", "205"]
    large = [2**62 + 1, 2**62 + 2, None, 1]
    assert is_categorical(to_series(pl.Series(codes, dtype=pl.Categorical), "X"))
    assert is_categorical(to_series(pl.Series(codes, dtype=pl.Enum(["205", "101"])), "X"))
    frame = to_frame(pl.DataFrame({"text": codes, "id": large, "price": ["1.5", "2"] * 2}), "X")
    assert [is_categorical(column) for _, column in frame.items()] == [True, False, False]
    assert to_labels(frame.id)[:2].tolist() == [str(value) for value in large[:2]]
