"""Grouping of labels into levels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cmde_jax import InputWarning
from tests.preprocessing.studies import read_inputs

RNG = np.random.default_rng(0)
T = RNG.permutation(300) % 2
Y = T + RNG.normal(size=300)


def read_column(cells):
    return read_inputs(Y, T, {"column": np.resize(np.array(cells, object), 300)})


@pytest.mark.parametrize(
    ("cells", "level_count"),
    [
        (["AA", "Aa", "aa"], 3),
        (["AABB", "AaBb", "aabb", "A/a", "a/a"], 5),
        (["A", "a", "B"], 3),
        (["V250.0", "V250.00", "aB3x", "Ab3x"], 4),
        (["Male", "male ", "MALE.", "Female"], 2),
        (["M", "m", "F", "f"], 2),
        (["Yes", "yes", "No", "NO"], 2),
        (["New York", "NEW YORK", "Ohio"], 2),
        (["NA", "", "EU"], 3),
        (["NA", None, "EU"], 3),
        (["NA", "n/a", "north", "south"], 3),
    ],
)
def test_count_levels_merges_only_spellings_of_one_word(cells, level_count):
    assert len(np.unique(read_column(cells).inputs.matrix, axis=0)) == level_count


@pytest.mark.parametrize(
    ("cells", "has_missing"),
    [
        (["NA", "EU", "APAC"], False),
        (["+", "-"], False),
        (["yes", ""], False),
        (["NA", "north", "south"], True),
    ],
)
def test_count_levels_keeps_missing_marker_that_resembles_other_levels(cells, has_missing):
    assert read_column(cells).encoder.columns[0].has_missing == has_missing


def test_match_labels_ignores_letter_case_only_if_unambiguous():
    study = read_column(["AA", "Aa", "aa", "EU"])
    assert_array_equal(
        study.encoder.transform({"column": ["aa", "eu", "AA"]}), study.inputs.matrix[[2, 3, 0]]
    )
    with pytest.warns(InputWarning, match="'aA'"):
        study.encoder.transform({"column": ["aA"]})
