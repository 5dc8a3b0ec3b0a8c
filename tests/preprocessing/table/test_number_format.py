"""Selection of one decimal mark for a whole table."""

import numpy as np
import pandas as pd
import pytest

from cmde_jax import InputError
from cmde_jax.preprocessing.containers import has_column_names, to_frame, to_series
from cmde_jax.preprocessing.parsing import to_numbers
from cmde_jax.preprocessing.table.number_format import resolve_arguments, resolve_number_format
from tests.preprocessing.studies import read_clinic


def read_y(table, **options):
    return to_numbers(resolve_number_format(pd.DataFrame(table), **options).y, "y").tolist()


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"y": ["1.204", "807"], "a": ["0,126", "NA"]}, {}, [1204, 807]),
        ({"y": ["1.204", "807"], "a": ["1.000.000", "5"]}, {}, [1204, 807]),
        ({"y": ["1.204", "807"], "a": ["1 000,5", "5"]}, {}, [1204, 807]),
        ({"y": ["1,204", "-2,500"], "a": ["0,5", "1"]}, {}, [1.204, -2.5]),
        ({"y": ["1,204", "807"], "a": ["0.5", "1"]}, {}, [1204, 807]),
        ({"y": ["1.204", "807"], "a": ["0.5", "1"]}, {"default": ","}, [1.204, 807]),
        ({"y": ["1.204", "3.500"], "a": ["1,2", "see note"]}, {}, [1.204, 3.5]),
        ({"y": ["1.204", "807"]}, {"decimal": ","}, [1204, 807]),
        ({"y": ["1.204", "807"]}, {"decimal": "."}, [1.204, 807]),
        ({"y": ["1,204", "807"]}, {"default": "."}, [1204, 807]),
        ({"y": ["1.204", "7"], "a": ["0,5", "1"], "b": ["0.5", "1"]}, {"decimal": ","}, [1204, 7]),
        ({"y": [1.204, "1.204"], "a": ["0,5", "1"]}, {}, [1.204, 1204]),
    ],
)
def test_resolve_number_format_applies_one_mark(columns, options, expected):
    assert read_y(columns, **options) == expected


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"y": ["1.204", "807"]}, {}),
        ({"y": ["1,204", "2,500"]}, {}),
        ({"y": ["1.204", "2.500"]}, {"assume_point": False}),
        ({"y": ["1.204", "2.500"], "a": ["0,5", "1"], "b": ["0.5", "1"]}, {}),
        ({"y": ["1.204", "807"], "a": ["0,5", "1"]}, {"decimal": "."}),
    ],
)
def test_resolve_number_format_rejects_ambiguity_and_contradiction(columns, options):
    with pytest.raises(InputError, match="--decimal"):
        read_y(columns, **options)


def test_resolve_number_format_ignores_ambiguity_in_unused_columns():
    assert read_y({"y": ["1", "2"], "a": ["1,204", "807"]}, columns=["y"]) == [1, 2]


def test_resolve_number_format_makes_each_row_unambiguous():
    resolved = resolve_number_format(pd.DataFrame({"y": ["1.204", "0,5"]}))
    assert to_numbers(resolved.y[:1], "y").tolist() == [1204]


@pytest.mark.parametrize("container", [list, np.array, pd.Series, lambda y: {"y": y}])
def test_resolve_arguments_shares_evidence_between_arguments(container):
    Y = container(["1.204", "807"])
    X = np.array([["0,5", "2.000"], ["1,25", "3.000"]])
    resolved = resolve_arguments(Y=Y, T=[0, 1], X=X, W=None)
    assert to_numbers(to_series(resolved["Y"], "Y"), "Y").tolist() == [1204, 807]
    assert to_numbers(to_frame(resolved["X"], "X")["1"], "X").tolist() == [2000, 3000]
    assert (has_column_names(resolved["Y"]), has_column_names(resolved["X"])) == (
        has_column_names(Y),
        False,
    )
    assert (resolved["T"], resolved["W"]) == ([0, 1], None)


def test_resolve_number_format_ignores_codes_in_unused_columns():
    codes = ["1,2", "3"] * 5
    assert read_y({"y": ["1.204", "2.500"] * 5, "a": codes}, columns=["y"])[0] == 1.204
    assert read_y({"y": ["1.204"], "a": ["1,2"]}, columns=["y"], default=".") == [1.204]
    with pytest.raises(InputError, match="--decimal"):
        read_y({"y": ["1,204", "807"] * 5, "a": codes}, columns=["y"])


def test_read_study_uses_one_decimal_mark_for_all_arguments():
    study = read_clinic(
        Y=["1.204", "807", "950"] * 20, X={"dose": ["0,5", "1,25"] * 29 + ["2"] * 2}
    )
    assert study.outcome.centre == pytest.approx((1204 + 807 + 950) / 3)
