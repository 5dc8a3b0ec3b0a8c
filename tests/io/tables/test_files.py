"""Every file format yields the same encoded arrays, and written cells are safe."""

import datetime
import gzip

import numpy as np
import pandas as pd
import pytest

from cmde_jax import InputError
from cmde_jax.io.tables.files import read_table, write_table
from cmde_jax.preprocessing.column_types import is_categorical
from cmde_jax.preprocessing.parsing import to_numbers
from tests.io.tables.helpers import read_table_from_text, write_and_read_rows
from tests.preprocessing.studies import T, X, Y, assert_arrays_equal, read_inputs

TABLE = X.assign(arm=pd.Series(T).map({0: "none", 1: "drug"}), score=Y.round(2))
TABLE = TABLE.assign(seen=pd.date_range("2020-01-01", periods=60, freq="3D"))
TABLE.loc[3, "severity"] = None
CLEAN = TABLE.to_csv(index=False)


def encode_table(table):
    return read_inputs(table.score, table.arm, table.drop(columns=["score", "arm"]), control="none")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("european.csv", TABLE.to_csv(index=False, sep=";", decimal=",").encode()),
        ("tabs.tsv", TABLE.to_csv(index=False, sep="\t").encode()),
        ("excel.csv", (CLEAN + ",,,,,\n").replace("\n", ",\r\n").encode("utf-8-sig")),
        ("old_mac.csv", CLEAN.replace("\n", "\r").encode()),
        ("spaced.csv", CLEAN.replace(",", ", ").replace("\n", "\n\n").encode()),
        ("blank_first.csv", ("\n" + CLEAN).encode()),
        ("title.csv", ("Results, 2020\n\n" + CLEAN).encode()),
        ("padded_title.csv", ("Results,,,,,,\n" + CLEAN).encode()),
        ("minus.csv", CLEAN.replace(",-", ",−").encode()),
        (
            "levels.csv",
            CLEAN.replace("north", "ｎｏｒｔｈ", 1).replace("north", "North.", 1).encode(),
        ),
        *(
            ("dates.csv", TABLE.to_csv(index=False, date_format=date_format).encode())
            for date_format in (
                "%d/%m/%Y",
                "%m/%d/%Y",
                "%Y/%m/%d",
                "%d.%m.%Y",
                "%d %b %Y",
                "%B %d, %Y",
                "%d%b%Y",
            )
        ),
        ("packed.csv.gz", gzip.compress(CLEAN.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_table_reads_text_variants_like_clean_csv(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    actual = encode_table(read_table(tmp_path / name, "utf-8-sig"))
    assert_arrays_equal(actual, encode_table(TABLE))


@pytest.mark.parametrize("name", ["a.parquet", "a.dta", "a.xlsx"])
def test_read_table_reads_binary_formats_and_rejects_truncation(name, tmp_path):
    path = tmp_path / name
    if name == "a.xlsx":
        with pd.ExcelWriter(path) as writer:
            TABLE.to_excel(writer, index=False, startrow=2, startcol=1)
            writer.sheets["Sheet1"]["A1"] = "Results"
    elif name == "a.dta":
        TABLE.astype({"site": "category"}).to_stata(path, write_index=False)
    else:
        TABLE.to_parquet(path)
    assert_arrays_equal(encode_table(read_table(path, "utf-8")), encode_table(TABLE))
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="cannot be read as a table"):
        read_table(path, "utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("town,n\nZürich,1\n".encode("cp1252"), "--encoding"),
        (CLEAN.encode()[:-20], "fewer cells than its header in row 60"),
        (b'a\tb\tc\n1\t"x\t2\n3\ty"\t4\n5\tz\t6\n', "stray quotation mark"),
        (b"a,b,a\n1,2,3\n", "more than one column named 'a'"),
        (b"a,b\n", "no rows"),
        (b"", "no rows"),
    ],
    ids=["encoding", "truncated", "stray quote", "duplicate", "header only", "empty"],
)
def test_read_table_rejects_malformed_file(content, message, tmp_path):
    (tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "data.csv", "utf-8-sig")


def test_read_table_keeps_parquet_types(tmp_path):
    pytest.importorskip("pyarrow")
    pd.DataFrame(
        {
            "site": pd.Categorical(["101", "205"] * 2),
            "ward": pd.Categorical([3, 7] * 2),
            "zip": ["10001", "90210"] * 2,
            "region": ["NA", None, "=EU", "na"],
            "account": pd.array([2**62 + 1, None, 1, 2], "Int64"),
            "dose": np.float32([0.1, 1.204, 807, np.nan]),
            "day": [datetime.date(1970, 1, 3)] * 4,
        }
    ).to_parquet(tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", "utf-8")
    assert [name for name in table if is_categorical(table[name])] == list(table)[:4]
    assert to_numbers(table.day, "day").tolist() == [2] * 4
    assert write_and_read_rows(tmp_path, table)[1:3] == [
        ["101", "3", "10001", "NA", str(2**62 + 1), "0.1", "1970-01-03"],
        ["205", "7", "90210", "", "", "1.204", "1970-01-03"],
    ]


def test_read_table_reads_parquet_with_binary_column_and_repeated_index(tmp_path):
    pytest.importorskip("pyarrow")
    table = pd.DataFrame({"key": [5, 7], "blob": [b"\xff", None]}).set_index("key", drop=False)
    table.to_parquet(tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", "utf-8")
    assert table.to_dict("list") == {"key": [5, 7], "blob": ["\\xff", ""]}


def test_write_table_escapes_formulas(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "+44 20", "-2+3", "-1.5", "-1,5e3", "-", "a=b"]
    write_table(pd.DataFrame({"=name": cells, "number": -1.0}), tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["'=name"].tolist() == [f"'{cell}" for cell in cells[:4]] + cells[4:]
    assert (written.number == -1).all()


def test_write_table_quotes_lone_carriage_return(tmp_path):
    table = read_table_from_text(tmp_path, 'a,note\n1,ok\n2,"line one\r=1+1"\n3,ok\n')
    rows = write_and_read_rows(tmp_path, table)
    assert rows == [["a", "note"], ["1", "ok"], ["2", "line one\r=1+1"], ["3", "ok"]]
