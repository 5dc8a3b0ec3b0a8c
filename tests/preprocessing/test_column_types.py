"""Classification of a column as categorical or numeric."""

import numpy as np
import pandas as pd
import pytest

from cmde_jax import InputError
from cmde_jax.preprocessing.column_types import is_categorical
from cmde_jax.preprocessing.parsing import to_numbers
from cmde_jax.preprocessing.table.encoder import TableEncoder

NUMBERS = np.random.default_rng(0).integers(1, 900, 400).tolist()


def format_numbers(*templates):
    return pd.Series([templates[i % len(templates)].format(n) for i, n in enumerate(NUMBERS)])


@pytest.mark.parametrize(
    "templates",
    [
        *([f"{prefix}{{}}00"] for prefix in ("₹", "¥", "R$ ", "US$", "USD ", "CHF", "-₩", "Rs. ")),
        *([f"{{}}{suffix}"] for suffix in (" kr", ",50 zł", " ₽", "kg", " kg/m2", " °C", "%")),
        ["{}h 30m"],
        ["{} days", "{} weeks", "{} months", "{} years"],
        ["{} USD", "{} EUR", "{} GBP", "{} JPY"],
        ["{}", "{} kg"],
        ["{}", *["unknown"] * 9],
        ["{}.5", "unknown", "refused", "not asked"],
        ["₹{}", "unknown", "unknown"],
        ["{} kg", "unknown", "unknown"],
        ["Jan-18", "Feb-18"],
    ],
    ids=" ".join,
)
def test_is_categorical_is_false_for_quantities_that_are_then_rejected(templates):
    column = format_numbers(*templates)
    assert not is_categorical(column)
    with pytest.raises(InputError, match="should hold numbers"):
        to_numbers(column, "x")


@pytest.mark.parametrize(
    "cells",
    [
        *(
            format_numbers(template)
            for template in ("SW{}A 1AA", "site_{}", "S{:03}", "store {}", "E{}.9", "R{}")
        ),
        format_numbers("SKU {}"),
        format_numbers("code_USD {}"),
        format_numbers("{}.1", "{}", "V{}", "E{}"),
        format_numbers("{}A", "{}B", "{}C", "{}D", "{}E"),
        ["02134", "90210", "10001"] * 3,
        ["<65", ">=65"] * 5,
        ["TRY1", "TRY2"] * 5,
        ["<18", "18-24", "25-34", "65+"],
        ["<₹500", "₹500-1000", ">₹1000"],
        [f"{age}-{age + 4}" for age in range(0, 90, 5)],
        [f"{age} to {age + 4} years" for age in range(0, 90, 5)],
        [f"{year}-{year % 100 + 1:02}" for year in range(2005, 2016)],
        ["1st", "2nd", "3rd", *(f"{grade}th" for grade in range(4, 13))],
        ["10 mg", "20 mg", "none"],
        ["0", "1", "2", "3+"],
        ["Jan", "Feb", "Mar"],
    ],
    ids=lambda cells: cells[0],
)
def test_is_categorical_is_true_for_codes_and_bands(cells):
    assert is_categorical(pd.Series(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["31-Jan-20", "01-Feb-20"],
        ["31-01-20", "01-02-20"],
        ["1/31/2020 2:05 PM", "2/1/2020 1:00 AM"],
        ["101", "101 205"],
    ],
)
def test_is_categorical_is_false_for_unsupported_dates_and_code_lists(cells):
    with pytest.raises(InputError, match="should hold numbers"):
        TableEncoder.fit(pd.DataFrame({"x": cells}), ("x",), True)


def test_is_categorical_is_true_for_labels_with_a_year():
    frame = pd.DataFrame({"wave": ["Wave 1, 2019", "Wave 2, 2019"]})
    assert TableEncoder.fit(frame, ("wave",), True).columns[0].levels == ("Wave 2, 2019",)
