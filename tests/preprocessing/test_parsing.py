"""Parsing of one column into numbers, dates or labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cmde_jax import InputError
from cmde_jax.preprocessing.column_types import is_categorical
from cmde_jax.preprocessing.parsing import to_labels, to_numbers
from cmde_jax.preprocessing.table.encoder import TableEncoder

MONTHS = pd.Series(pd.date_range("2018-01-01", periods=30, freq="MS").repeat(3))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (["1,5", "2", "-0,25"], [1.5, 2, -0.25]),
        (["1.234,5", "7"], [1234.5, 7]),
        (["1,234.5", "1,000,000"], [1234.5, 1e6]),
        ([" 3 ", "NA", "n/a", ""], [3, np.nan, np.nan, np.nan]),
        (["1970-01-03", "1970-01-01T12:00"], [2, 0.5]),
    ],
)
def test_to_numbers_parses_separators_markers_and_dates(text, expected):
    assert_allclose(to_numbers(pd.Series(text), "x"), expected)


@pytest.mark.parametrize(
    "cells", [["19 369,7", "-12"], ["19'369.7", "−12"], ["19\xa0369.7", "-12"]]
)
def test_to_numbers_accepts_space_or_apostrophe_as_thousands_separator(cells):
    assert to_numbers(pd.Series(cells), "income").tolist() == [19369.7, -12]


def test_to_numbers_rejects_ambiguous_comma():
    with pytest.raises(InputError, match="thousands separators"):
        to_numbers(pd.Series(["1,234", "12,500"]), "x")


def test_to_numbers_ignores_notation_for_floats():
    assert to_numbers(pd.Series([1.234], dtype=object), "x", ".").tolist() == [1.234]


def test_to_labels_normalizes_combining_accents():
    assert to_labels(pd.Series(["Zürich", "Zu\u0308rich"])).nunique() == 1


@pytest.mark.parametrize("date_format", ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%YM%m"])
def test_to_numbers_parses_year_months(date_format):
    column = MONTHS.dt.strftime(date_format)
    assert not is_categorical(column)
    assert to_numbers(column, "x").tolist() == to_numbers(MONTHS, "x").tolist()


def test_table_encoder_requires_training_format_for_ambiguous_date():
    ambiguous = pd.DataFrame({"seen": ["01/02/2020", "03/02/2020"]})
    with pytest.raises(InputError, match=r"'01/02/2020'.*day and month"):
        TableEncoder.fit(ambiguous, ("seen",), True)
    encoder = TableEncoder.fit(
        pd.DataFrame({"seen": ["31/01/2020", "13/02/2020"]}), ("seen",), True
    )
    iso_dates = pd.DataFrame({"seen": ["2020-02-01", "2020-02-03"]})
    assert encoder.transform(ambiguous).tolist() == encoder.transform(iso_dates).tolist()
    with pytest.raises(InputError, match="'01/13/2020'"):
        encoder.transform(pd.DataFrame({"seen": [*ambiguous.seen, "01/13/2020"]}))


def test_to_numbers_parses_year_9999():
    assert to_numbers(pd.Series(["1970-01-02", "9999-12-31"]), "x").tolist() == [1, 2_932_896]
