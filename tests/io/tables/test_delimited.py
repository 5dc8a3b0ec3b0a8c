"""Detection of the delimiter and the header of a text file."""

import pytest

from cmde_jax import InputError
from cmde_jax.io.tables.files import read_table
from tests.io.tables.helpers import read_table_from_text


@pytest.mark.parametrize(
    ("header", "row", "names", "cells"),
    [
        ("t,y,codes", "1,2.5,a;b;c;d", ["t", "y", "codes"], ["1", "2.5", "a;b;c;d"]),
        ("t,y,codes", "1,2.5,a|b|c|d|e", ["t", "y", "codes"], ["1", "2.5", "a|b|c|d|e"]),
        ("t,free text", "1,a b c d", ["t", "free text"], ["1", "a b c d"]),
        ("w, kg;h, m;t", "70,5;1,8;1", ["w, kg", "h, m", "t"], ["70,5", "1,8", "1"]),
        ("t y town", '1 2,5 "New York"', ["t", "y", "town"], ["1", "2,5", "New York"]),
        ("   t     y", "   1  12.5 ", ["t", "y"], ["1", "12.5"]),
        ("t y a", "1  3", ["t", "y", "a"], ["1", "", "3"]),
        ('"Age\n(years)",t', "48,1", ["Age\n(years)", "t"], ["48", "1"]),
        ("region,a,b", "NA,,na", ["region", "a", "b"], ["NA", "", "na"]),
        ("blood pressure", "120", ["blood pressure"], ["120"]),
        ('"t" "y"', '"1" 0 2.5', ["Unnamed: 0", "t", "y"], ["1", "0", "2.5"]),
        ('"t"\t"y"', '"1"\t0\t2.5', ["Unnamed: 0", "t", "y"], ["1", "0", "2.5"]),
        ("t,y,,", "1,2,3,4", ["t", "y", "Unnamed: 2", "Unnamed: 3"], ["1", "2", "3", "4"]),
        ("town", "New York", ["town"], ["New York"]),
        ("sep=;\nt;y;a", "1;2;3", ["t", "y", "a"], ["1", "2", "3"]),
    ],
)
@pytest.mark.parametrize("row_count", [1, 30])
def test_read_table_detects_delimiter_and_header(header, row, names, cells, row_count, tmp_path):
    table = read_table_from_text(tmp_path, f"{header}\n" + f"{row}\n" * row_count)
    assert table.columns.tolist() == names
    assert table.to_numpy().tolist() == [cells] * row_count


@pytest.mark.parametrize(("option", "delimiter"), [(":", ":"), ("tab", "\t"), ("\\t", "\t")])
def test_read_table_uses_delimiter_option(option, delimiter, tmp_path):
    table = read_table_from_text(
        tmp_path, "a,b_c\n1,2_3\n".replace("_", delimiter), delimiter=option
    )
    assert table.to_dict("list") == {"a,b": ["1,2"], "c": ["3"]}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2\n", {"delimiter": "::"}, "--delimiter must be one character"),
        ("a,b\n1,2\n", {"sheet": "data"}, "--sheet applies to workbooks"),
        ("a,b,c\n1,2,3\n1,2,3,4\n1,2,3\n", {}, "more cells than its header in row 2"),
        ('a,b,c\n1,2,3\n1,"2,3\n', {}, "stray quotation mark"),
    ],
)
def test_read_table_rejects_invalid_options_and_rows(text, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_table_from_text(tmp_path, text, **options)


def test_read_table_rejects_unknown_encoding(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n1,2\n", encoding="utf-8")
    with pytest.raises(InputError, match="--encoding utf-9 is unknown"):
        read_table(tmp_path / "data.csv", "utf-9")
