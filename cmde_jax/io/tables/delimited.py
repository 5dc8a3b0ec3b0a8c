"""Read delimited text into a frame of strings."""

import csv
import io
import itertools
import re
from pathlib import Path

import pandas as pd
from pandas.io.common import get_handle

from cmde_jax.errors import InputError
from cmde_jax.io.tables.grids import SAMPLE_ROW_COUNT, build_frame, find_header, is_blank
from cmde_jax.preprocessing.parsing import reject_rows

DELIMITERS = (",", ";", "\t", "|")
DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
JOINED_ROWS = re.compile("\t.*\n.*\t")  # One quoted cell that spans tab-separated rows.


def read_delimited(path: Path, encoding: str, delimiter: str | None) -> pd.DataFrame:
    """Read `path`, which may be compressed. `delimiter` is detected if it is None."""
    try:
        with get_handle(path, "r", encoding=encoding, compression="infer") as handles:
            text = handles.handle.read().removeprefix("\ufeff")
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is unknown. Try utf-8 or cp1252.") from error
    lines = io.StringIO(text, newline="").readlines()
    try:
        delimiter = _parse_delimiter(delimiter) if delimiter else _detect_delimiter(lines, path)
        rows = _split_rows(lines, delimiter, strict=True)
    except csv.Error as error:
        raise InputError(
            f"{path} cannot be read as a table ({error}). Remove any stray quotation mark, or pass "
            "--delimiter."
        ) from error
    rows = rows[find_header(rows) :]
    _validate_row_lengths(rows, delimiter, path)
    cells = itertools.chain.from_iterable(rows)
    if delimiter == "\t" and '"' in text and any(map(JOINED_ROWS.search, cells)):
        raise InputError(f"A stray quotation mark joins rows of {path}. Remove it, or save as CSV.")
    table = build_frame(rows)
    table.attrs["delimiter"] = delimiter
    return table


def _parse_delimiter(option: str) -> str:
    """Return the character that `option`, the value of `--delimiter`, names."""
    delimiter = DELIMITER_NAMES.get(option, option)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(f"--delimiter must be one character, 'tab' or 'space', not {option!r}.")
    return delimiter


def _detect_delimiter(lines: list[str], path: Path) -> str:
    """Return the delimiter that splits the most rows equally. CleverCSV breaks a tie.

    CleverCSV alone prefers many columns, so it would split on the bars in cells such as `a|b|c`.
    """
    sample = [line for line in lines[:SAMPLE_ROW_COUNT] if line.strip()]
    scores = {delimiter: _count_regular_rows(sample, delimiter) for delimiter in DELIMITERS}
    best_score = max(scores.values())
    # Spaces are common in cells, so they must split every row, and do better than the others.
    if _count_regular_rows(sample, " ") == len(sample) > best_score:
        return " "
    candidates = [delimiter for delimiter, score in scores.items() if score == best_score]
    if len(candidates) == 1 or best_score == 0:  # A score of 0 means a single column.
        return candidates[0]
    from clevercsv.consistency import ConsistencyDetector  # Only the command line needs it.

    text = "".join(sample).replace("\0", "")  # Its parser rejects NUL.
    dialect = ConsistencyDetector().detect(text, delimiters=candidates)
    if dialect is None or dialect.delimiter not in candidates:
        options = " or ".join(f"--delimiter {delimiter!r}" for delimiter in candidates)
        raise InputError(f"The delimiter of {path} is ambiguous. Pass {options}.")
    return dialect.delimiter


def _count_regular_rows(lines: list[str], delimiter: str) -> int:
    """Return the length of the longest run of rows that have the same number of cells, above 1."""
    widths = map(len, _split_rows(lines, delimiter, strict=False))
    runs = (len(list(run)) for width, run in itertools.groupby(widths) if width > 1)
    return max(runs, default=0)


def _split_rows(lines: list[str], delimiter: str, strict: bool) -> list[list[str]]:
    """Return the cells of each row of `lines`. If `strict`, malformed quoting raises."""
    rows = list(csv.reader(lines, delimiter=delimiter, strict=strict))
    # R's `write.table` writes quoted row names, and no header cell for them.
    is_quoted = len(rows) > 1 and all(line.startswith('"') for line in lines)
    if is_quoted and all(len(row) == len(rows[0]) + 1 and row[-1] for row in rows[1:]):
        rows[0].insert(0, "")
    if delimiter == " " and len({len(row) for row in rows if row}) > 1:  # Aligned columns.
        stripped = (line.strip() + "\n" for line in lines)
        rows = list(csv.reader(stripped, delimiter=" ", strict=strict, skipinitialspace=True))
    return rows


def _validate_row_lengths(rows: list[list[str]], delimiter: str, path: Path) -> None:
    """Raise if a row lacks a cell for a named column, or has a value past the header's end."""
    header, *body = [row for row in rows if not is_blank(row)] or [[]]
    width = len(header)
    named_width = max((i + 1 for i, name in enumerate(header) if name.strip()), default=0)
    hint = f"If the delimiter is not {delimiter!r}, pass --delimiter."
    is_long = [len(row) > width and not is_blank(row[width:]) for row in body]
    remedy = f"Name every column, and quote any cell that contains the delimiter. {hint}"
    reject_rows(is_long, f"{path} has more cells than its header", remedy)
    is_short = [len(row) < named_width for row in body]
    remedy = f"Delete any notes below the table, and check that it is not truncated. {hint}"
    reject_rows(is_short, f"{path} has fewer cells than its header", remedy)
