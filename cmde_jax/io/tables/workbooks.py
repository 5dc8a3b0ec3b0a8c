"""Read one sheet of an Excel or OpenDocument workbook, keeping the type of each cell."""

import re
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.io.tables.grids import build_frame, find_header
from cmde_jax.preprocessing.column_types import MAX_LABEL_COUNT

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def read_workbook(path: Path, sheet_name: str | None) -> pd.DataFrame:
    """Read the sheet `sheet_name`, or else the only visible sheet that has data.

    Every cell of a merged range gets the value of that range.
    """
    from python_calamine import CalamineError, CalamineWorkbook  # Optional.

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _select_sheet(workbook, sheet_name, path)
            rows = [list(map(_convert_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
            merged_ranges = sheet.merged_cell_ranges or []
    except CalamineError as error:
        raise ValueError(error) from error
    if path.suffix.lower() == ".ods":
        _reject_merged_rows(path)
    header_index = find_header(rows)
    for (top, left), (bottom, right) in merged_ranges:
        if bottom >= header_index and top < len(rows) and left < len(rows[top]):
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    cells = build_frame(rows[header_index:])
    columns = [_infer_dtype(column) for _, column in cells.items()]
    return pd.concat(columns, axis="columns") if columns else cells


def _select_sheet(workbook: Any, sheet_name: str | None, path: Path) -> Any:
    """Return the worksheet `sheet_name` of `workbook`, or else its only visible one with data."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    metadata = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    options = {"load_merged_cells": path.suffix.lower() != ".ods"}
    if sheet_name in (sheet.name for sheet in metadata):
        return workbook.get_sheet_by_name(sheet_name, **options)
    visible = [sheet.name for sheet in metadata if sheet.visible == SheetVisibleEnum.Visible]
    loaded = (workbook.get_sheet_by_name(name, **options) for name in visible)
    sheets = [sheet for sheet in loaded if sheet.height]
    if sheet_name is None and len(sheets) == 1:
        return sheets[0]
    problem = f"{len(sheets)} visible sheets with data"
    names = ", ".join(repr(sheet.name) for sheet in sheets or metadata)
    raise InputError(
        f"{path} has {problem if sheet_name is None else f'no sheet {sheet_name!r}'}. "
        f"Pass --sheet with one of: {names}."
    )


def _reject_merged_rows(path: Path) -> None:
    """Raise if an OpenDocument file merges rows, because calamine does not report the ranges."""
    with zipfile.ZipFile(path) as archive:
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            raise InputError(f"{path} has merged cells. Unmerge them, or save it as .xlsx.")


def _convert_cell(cell: Any) -> Any:
    """Return `cell`, as an integer if it is a whole number. Workbooks store only floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _infer_dtype(column: pd.Series) -> pd.Series:
    """Return `column` with a numeric dtype if every cell is a number or blank."""
    values = column.mask(column == "")
    kind = pd.api.types.infer_dtype(values)
    is_numeric = kind in ("integer", "floating", "mixed-integer-float")
    if is_numeric or (kind == "string" and _is_integer_measurement(values.dropna())):
        return pd.to_numeric(values, dtype_backend="numpy_nullable")
    return column if kind == "string" else values


def _is_integer_measurement(cells: pd.Series) -> bool:
    """Return whether the text `cells` hold integers such as ages, rather than codes.

    Such integers fill at least half of their range, which does not start at 1, 101 or the like.
    """
    distinct = cells.drop_duplicates()
    if len(distinct) <= MAX_LABEL_COUNT or not distinct.str.fullmatch("0|[1-9][0-9]{0,2}").all():
        return False
    numbers = distinct.astype(int)
    return bool(numbers.min() % 100 != 1 and 2 * len(numbers) > numbers.max() - numbers.min())
