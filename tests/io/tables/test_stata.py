"""Stata files and their value labels."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from cmde_jax.io.tables.files import read_table
from cmde_jax.io.tables.stata import apply_labels, restore_codes
from cmde_jax.preprocessing.parsing import to_numbers


def test_read_table_drops_blank_rows_of_stata_file(tmp_path):
    table = pd.DataFrame({"y": [1, np.nan, 2], "town": ["a", "", ""]})
    table.to_stata(tmp_path / "data.dta", write_index=False)
    assert read_table(tmp_path / "data.dta", "utf-8").y.tolist() == [1, 2]


def test_apply_labels_reads_number_as_code_and_text_as_label():
    labels = {"1": "2", "2": "many"}
    assert apply_labels(pd.Series([1, 2]), labels).tolist() == ["2", "many"]
    assert apply_labels(pd.Series(["1", "2"]), labels).tolist() == ["2", "2"]


def test_restore_codes_converts_nonresponse_to_missing():
    column = restore_codes(
        pd.Series(["89+", "Refused", "40", "-9"]), {"89": "89+", "-9": "Refused"}
    )
    assert_array_equal(to_numbers(column, "age"), [89, np.nan, 40, np.nan])
