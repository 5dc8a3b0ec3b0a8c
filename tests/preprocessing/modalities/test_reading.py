"""Tests of the splitting of `X` into a table and modalities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cmde_jax import InputError
from cmde_jax.preprocessing.modalities.reading import Modality, require_table, split_modalities

IMAGES = np.zeros((3, 8, 8))


def test_split_modalities_treats_single_columns_as_table():
    columns = {"age": [1, 2, 3], "table": ["oak", "pine", "oak"]}
    assert split_modalities(columns) == (columns, [])
    table, [modality] = split_modalities(columns | {"photo": ["a.png", "b.png", "c.png"]})
    assert (table, modality.name, modality.is_image) == (columns, "photo", True)


def test_split_modalities_creates_empty_table_with_rows_of_modalities():
    table, [modality] = split_modalities(IMAGES)
    assert (table.shape, modality.name) == ((3, 0), "image")
    text = pd.DataFrame(np.eye(3), index=[7, 8, 9])
    table, modalities = split_modalities({"text": text, "scan": IMAGES, "table": None})
    assert (table.shape, list(table.index)) == ((3, 0), [7, 8, 9])
    assert [modality.name for modality in modalities] == ["scan", "text"]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"image": IMAGES, "table": np.ones((2, 4))}, "numbers of rows differ"),
        ({"table": np.ones((3, 4)), "age": [1, 2, 3]}, "'age' .* column of the table"),
        ({"image": "a.png"}, "an image for each row, but it is a str"),
    ],
)
def test_split_modalities_rejects_invalid_entries(X, message):
    with pytest.raises(InputError, match=message):
        split_modalities(X)


def test_require_table_rejects_modalities():
    with pytest.raises(InputError, match="X holds 'text'"):
        require_table({"text": np.eye(3)})


def test_read_embedding_sorts_named_columns():
    modality = Modality("text", pd.DataFrame({"b": [1], "a": [2]}), is_image=False)
    assert_array_equal(modality.read_embedding(), [[2, 1]])


@pytest.mark.parametrize(
    ("values", "message"), [([[1, 2], [3, np.nan]], "row 2"), ([[1, 2], [3]], "same count")]
)
def test_read_embedding_rejects_invalid_values(values, message):
    with pytest.raises(InputError, match=message):
        Modality("text", values, is_image=False).read_embedding()
