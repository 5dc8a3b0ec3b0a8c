"""Sheets, merged cells and cell types of a workbook."""

import datetime

import pytest

from cmde_jax import InputError
from cmde_jax.io.tables.files import read_table
from cmde_jax.preprocessing.column_types import is_categorical
from cmde_jax.preprocessing.parsing import to_numbers
from tests.io.tables.helpers import write_and_read_rows


@pytest.fixture
def workbook():
    pytest.importorskip("python_calamine")
    return pytest.importorskip("openpyxl").Workbook()


def read_workbook(directory, workbook, **options):
    workbook.save(directory / "data.xlsx")
    return read_table(directory / "data.xlsx", "utf-8", **options)


def test_read_table_selects_sheet_and_ignores_hidden_ones(workbook, tmp_path):
    workbook.active.append(["Exported for analysis"])
    data = workbook.create_sheet("data")
    data.append(["t", "y"])
    data.append([1, 2.5])
    for sheet in (None, "absent"):
        with pytest.raises(InputError, match="--sheet with one of: 'Sheet', 'data'"):
            read_workbook(tmp_path, workbook, sheet=sheet)
    assert read_workbook(tmp_path, workbook, sheet="data").y.tolist() == [2.5]
    workbook.active = data
    workbook["Sheet"].sheet_state = "hidden"
    assert read_workbook(tmp_path, workbook).y.tolist() == [2.5]


def test_read_table_fills_merged_cells_and_skips_merged_title(workbook, tmp_path):
    rows = [["Title"], ["t", "y", "site"], [0, 1, "north"], [1, 2], [0, 3], [1, 4, "south"], [0, 5]]
    for row in rows:
        workbook.active.append([None, *row])
    for cell_range in ("B1:D1", "D3:D4", "D6:D7"):
        workbook.active.merge_cells(cell_range)
    table = read_workbook(tmp_path, workbook)
    assert table.site.tolist() == ["north", "north", "", "south", "south"]


def test_read_table_reads_numbers_if_workbook_has_only_text(workbook, tmp_path):
    for row in [["age", "y"], *[["48", "0.5"], ["61", "1.5"]] * 3]:
        workbook.active.append(row)
    assert not is_categorical(read_workbook(tmp_path, workbook).age)


def test_read_table_keeps_workbook_types(workbook, tmp_path):
    workbook.active.append(["code", "day", "count", "amount"])
    for row in [["007", datetime.date(1970, 1, 3), 5, 1.204], ["101", None, None, "NA"]] * 2:
        workbook.active.append(row)
    table = read_workbook(tmp_path, workbook)
    assert [is_categorical(column) for _, column in table.items()] == [True, False, False, False]
    assert to_numbers(table.day, "day")[0] == 2
    assert to_numbers(table.amount, "amount", ".")[0] == 1.204
    assert write_and_read_rows(tmp_path, table)[1:3] == [
        ["007", "1970-01-03", "5", "1.204"],
        ["101", "", "", "NA"],
    ]


def test_read_table_reads_ages_stored_as_text_as_numbers(workbook, tmp_path):
    workbook.active.append(["age", "store", "y"])
    for index in range(60):
        workbook.active.append([str(18 + index % 20), str(1 + index % 20), 0.5])
    table = read_workbook(tmp_path, workbook)
    assert [is_categorical(table.age), is_categorical(table.store)] == [False, True]
