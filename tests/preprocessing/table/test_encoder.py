"""Encoding of new rows, and the state that an encoder stores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cmde_jax import InputError, InputWarning
from cmde_jax.preprocessing.table import encoder as encoder_module
from tests.preprocessing.studies import X, Y, assert_arrays_equal, read_clinic

NUMERIC = X.drop(columns="site")


def test_transform_matches_columns_by_name():
    study = read_clinic()
    assert_array_equal(
        study.encoder.transform(X.iloc[:, ::-1].assign(extra=1)), study.inputs.matrix
    )
    assert_array_equal(study.encoder.transform(X.iloc[7]), study.inputs.matrix[7:8])
    with pytest.raises(InputError, match="lacks 'age'"):
        study.encoder.transform(X.drop(columns="age"))


def test_transform_matches_array_columns_by_index():
    study = read_clinic(X=NUMERIC.to_numpy(float))
    assert_array_equal(study.encoder.transform(NUMERIC), study.inputs.matrix)
    with pytest.raises(InputError, match=r"has 2 column.* fitted on 3"):
        study.encoder.transform(np.zeros((4, 2)))


def test_transform_matches_integer_column_names():
    frame = pd.DataFrame(NUMERIC.to_numpy(float))
    study = read_clinic(X=frame)
    assert_array_equal(study.encoder.transform(frame.iloc[:, ::-1]), study.inputs.matrix)


@pytest.mark.parametrize("cells", [["12.500", "950,25", "1.200,5"], ["1,200", "7.5", "1,000,000"]])
def test_transform_parses_single_row_in_training_notation(cells):
    study = read_clinic(X={"income": cells * 20})
    assert_array_equal(study.encoder.transform({"income": cells[0]}), study.inputs.matrix[:1])


def test_transform_matches_text_to_categories():
    frame = X.assign(age=X.age // 20).astype({"smoker": "category", "age": "category"})
    study = read_clinic(X=frame)
    assert_array_equal(study.encoder.transform(frame.astype(str)), study.inputs.matrix)


def test_transform_encodes_unseen_level_and_missing_value_as_mean():
    encoder = read_clinic().encoder
    with pytest.warns(InputWarning, match="'east'"):
        encoded = encoder.transform(
            pd.DataFrame([[None, np.nan, pd.NA, "east"]], columns=X.columns)
        )
    assert_array_equal(encoded, 0)


def test_numeric_column_adds_indicator_if_training_has_missing_values():
    missing = np.arange(60) < 15
    x = read_clinic(X=NUMERIC[["age"]].mask(missing[:, None])).inputs.matrix
    assert_array_equal(x[:, 1] > 0, missing)


def test_numeric_column_scale_is_robust_to_outlier():
    x = np.random.default_rng(0).normal(size=(60, 1))
    x[0] = 1e12
    encoded = read_clinic(X=x).inputs.matrix
    assert encoded[1:].std() > 0.7
    assert encoded.max() < 50


@given(st.floats(1e-6, 1e9), st.floats(-100, 100))
def test_encoding_is_invariant_to_affine_rescaling(scale, shift):
    rescaled = read_clinic(Y=(Y + shift) * scale, X=X.assign(severity=(X.severity + shift) * scale))
    assert_arrays_equal(rescaled, read_clinic())


def test_column_slices_and_indices_partition_the_matrix():
    encoder = read_clinic(X=X[["age", "site", "smoker"]].assign(age=X.age[3:])).encoder
    assert list(encoder.get_column_indices()) == [(0, 1), (2, 3, 4), (5,)]
    assert encoder.get_column_slices() == {
        "age": slice(0, 2),
        "site": slice(2, 5),
        "smoker": slice(5, 6),
    }


def test_parsed_table_encodes_row_slices_with_fill_value():
    table = read_clinic().encoder.read(X.assign(age=X.age[:-1]))
    assert len(table.take(slice(50, 100))) == 10
    assert_array_equal(table.take(slice(50, None))[:], table[:][50:])
    assert np.isnan(replace(table, fill_value=np.nan)[:]).sum(axis=1).tolist() == [0] * 59 + [1]


@pytest.mark.parametrize("name", ["MAX_INDICATOR_COUNT", "INDICATOR_SCALE", "TAIL_THRESHOLD"])
def test_fitted_encoder_ignores_changed_default(name, monkeypatch):
    frame = X.assign(age=np.r_[np.nan, X.age[1:]])

    def encode_and_decode(encoder):
        x = encoder.transform(frame)
        return x.tolist(), encoder.decode(x).to_csv()

    encoder = read_clinic(X=frame).encoder
    expected = encode_and_decode(encoder)
    monkeypatch.setattr(encoder_module, name, 1)
    assert encode_and_decode(encoder) == expected
    assert encode_and_decode(read_clinic(X=frame).encoder) != expected
