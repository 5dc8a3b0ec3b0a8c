"""Read a table from a file, and write one as CSV."""

import csv
import lzma
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from cmde_jax._utils.files import write_atomically
from cmde_jax.errors import InputError
from cmde_jax.io.tables.delimited import read_delimited
from cmde_jax.io.tables.stata import read_stata
from cmde_jax.io.tables.workbooks import WORKBOOK_SUFFIXES, read_workbook
from cmde_jax.preprocessing.column_types import categorize_digit_strings
from cmde_jax.preprocessing.containers import to_frame

# A spreadsheet evaluates a cell that starts with one of these, unless the cell is just a number.
FORMULA = r"(?s)^(?! *[-+][\d.,]*([eE][-+]?\d+)? *$)(\s*[=+@-].|[\t\r])"
OPTIONAL_SUFFIXES = (*WORKBOOK_SUFFIXES, ".parquet")  # Their readers are optional dependencies.
READ_ERRORS = (zlib.error, lzma.LZMAError, zipfile.BadZipFile, struct.error, EOFError, ValueError)


def read_table(
    path: Path, encoding: str, delimiter: str | None = None, sheet: str | None = None
) -> pd.DataFrame:
    """Read delimited text, compressed or not, or Parquet, Excel or Stata, by the suffix of `path`.

    The cells of delimited text stay strings. The other formats keep their declared types.
    The result's `attrs` hold the `delimiter` of a text file, or the `value_labels` of a Stata file.

    Args:
        path: The file to read.
        encoding: The encoding of a text file.
        delimiter: The delimiter of a text file. The default is to detect it.
        sheet: The sheet of a workbook. The default is the only visible sheet that has data.

    Raises:
        InputError: If the file is malformed or empty, or if an option does not apply to it.
    """
    suffix = path.suffix.lower()
    if sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise InputError(f"--sheet applies to workbooks, and {path} is not one. Omit it.")
    if delimiter is not None and suffix in (*OPTIONAL_SUFFIXES, ".dta"):
        raise InputError(f"--delimiter applies to text files, and {path} is not one. Omit it.")
    try:
        if suffix in WORKBOOK_SUFFIXES:
            table = _categorize_codes(read_workbook(path, sheet))
        elif suffix == ".parquet":
            table = _categorize_codes(_normalize_table(_read_parquet(path)))
        elif suffix == ".dta":
            table = _categorize_codes(_normalize_table(read_stata(path)))
        else:
            table = read_delimited(path, encoding, delimiter)
    except InputError:
        raise
    except ImportError as error:
        packages = "pyarrow python-calamine" if suffix in OPTIONAL_SUFFIXES else error.name
        message = f"Reading {path} requires an optional package: pip install {packages}."
        raise ModuleNotFoundError(message) from error
    except UnicodeError as error:
        raise InputError(
            f"{path} cannot be read as {encoding} text. Save it as CSV UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    except READ_ERRORS as error:
        raise InputError(
            f"{path} cannot be read as a table ({str(error).strip()}). Check that the file is "
            "complete and that its suffix matches its format."
        ) from error
    if table.empty:
        raise InputError(f"{path} has no rows. It needs a header line, then a line for each unit.")
    frame = to_frame(table, str(path))
    frame.attrs = table.attrs
    return frame


def _read_parquet(path: Path) -> pd.DataFrame:
    """Read `path` with nullable dtypes. Any named index becomes a column."""
    import pyarrow.parquet  # Optional.

    table = pd.read_parquet(path, dtype_backend="numpy_nullable")
    index_names = [name for name in table.index.names if name is not None and name not in table]
    table = (table.reset_index(index_names) if index_names else table).reset_index(drop=True)
    # Arrow restores only categories of strings. The metadata of pandas lists the others.
    metadata = pyarrow.parquet.ParquetDataset(path).schema.pandas_metadata or {"columns": []}
    categorical = [c["name"] for c in metadata["columns"] if c["pandas_type"] == "categorical"]
    table.attrs = {}
    return table.astype({name: "category" for name in categorical if name in table})


def _normalize_table(table: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns of a typed file to the dtypes that encoders expect. Drop blank rows."""
    for name, column in table.items():
        if column.dtype in (np.float32, "Float32"):  # Widen 0.1 to 0.1, not to 0.10000000149.
            table[name] = column.to_numpy(np.float32, na_value=np.nan).astype(str).astype(float)
        elif (kind := pd.api.types.infer_dtype(column)) == "bytes":
            table[name] = _format_cells(column.str.decode("utf-8", "backslashreplace"))
        elif kind in ("string", "mixed", "unknown-array"):
            table[name] = _format_cells(column)
    is_blank = (table.isna() | table.isin([""])).all(axis="columns")
    return table[~is_blank].reset_index(drop=True)


def _categorize_codes(table: pd.DataFrame) -> pd.DataFrame:
    """Convert digit codes that are declared as text to categoricals, in place.

    If no column is numeric, the writer stored every number as text, and text declares nothing.
    """
    if any(dtype.kind in "iuf" for dtype in table.dtypes):
        for index, (name, column) in enumerate(table.items()):
            if name not in table.attrs.get("value_labels", ()):
                table.isetitem(index, categorize_digit_strings(column))
    return table


def _format_cells(column: pd.Series) -> pd.Series:
    """Return `column` as strings, with the empty string for a missing value."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    cells = column.astype(object) if is_categorical else column
    return cells.astype(str).astype(object).mask(column.isna(), "")


def _escape_formulas(cells: pd.Series) -> pd.Series:
    """Prefix a quote to each of `cells` that a spreadsheet would evaluate as a formula."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    return _format_cells(cells).str.replace(FORMULA, r"'\g<0>", regex=True)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` to `path` as UTF-8 CSV, atomically, with its formulas escaped."""
    header = _escape_formulas(frame.columns.to_series()).tolist()
    cells = frame.apply(_escape_formulas)
    # Before Python 3.13, `csv.QUOTE_MINIMAL` leaves a lone carriage return unquoted.
    text = [header, *(column for _, column in cells.items() if column.dtype.kind == "O")]
    quoting = csv.QUOTE_ALL if any("\r" in "".join(part) for part in text) else csv.QUOTE_MINIMAL
    with write_atomically(path) as temporary_path:
        cells.to_csv(temporary_path, index=False, header=header, encoding="utf-8", quoting=quoting)
