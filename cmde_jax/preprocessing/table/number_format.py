"""Choose one decimal mark for all the text columns of a file, or of the arguments of a fit.

The cell `1.204` is 1204 beside `0,5`, and 1.204 beside `0.5`. Once the mark is chosen, each such
cell gets a trailing zero (`1.204,0` or `1.2040`), so that any subset of the rows parses correctly
without the other columns. The cell stays text, so that a fitted column records its notation.
"""

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.preprocessing import parsing
from cmde_jax.preprocessing.containers import has_column_names, to_frame

DECIMAL_BY_NOTATION = {",": ".", ".": ","}  # A notation is a thousands separator.
PATTERN_BY_DECIMAL = {".": parsing.NUMBER_PATTERNS[","], ",": parsing.NUMBER_PATTERNS["."]}
AMBIGUOUS_NUMBER = re.compile(r"\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*")
SAMPLE_CELL_COUNT = 1000  # The cells that must agree before a column's mark is accepted.
MAX_CODE_COUNT = 20  # An unused column with at most this many distinct cells is not evidence.


def resolve_number_format(
    table: pd.DataFrame,
    columns: Collection[Any] | None = None,
    *,
    decimal: str | None = None,
    default: str | None = None,
    assume_point: bool = True,
) -> pd.DataFrame:
    """Return `table` with the ambiguous numbers of `columns` rewritten to be unambiguous.

    Args:
        table: Its text columns are evidence of the decimal mark.
        columns: The columns that will be parsed as numbers. The default is all.
        decimal: The mark that the user named, if any.
        default: The mark to use if the cells do not settle it, such as that of training.
        assume_point: Whether `1.204` is a fraction if nothing suggests otherwise.

    Raises:
        InputError: If the mark is needed and unknown, or if the cells contradict `decimal`.
    """
    strings = {name: cells for name, column in table.items() if (cells := _get_strings(column))}
    marks = {name: _detect_decimal_marks(cells) for name, cells in strings.items()}
    selected = [name for name in marks if marks[name] and (columns is None or name in columns)]
    # An unused column of a few repeated cells may hold codes, such as `1,2` or version `2.1`.
    max_code_count = MAX_CODE_COUNT if default else min(MAX_CODE_COUNT, len(table) / 2)
    eligible = [name for name in marks if name in selected or len(strings[name]) > max_code_count]
    evidence = {name: marks[name] for name in eligible if len(marks[name]) == 1}
    if decimal is not None and decimal not in evidence.values():
        for name in filter(evidence.__contains__, selected):
            raise InputError(
                f"Column {name!r} has the decimal mark {evidence[name]!r}, but --decimal is "
                f"{decimal!r}. Omit --decimal, or correct the column."
            )
    result = table.copy(deep=False)
    for name in selected:
        if not (ambiguous := list(filter(AMBIGUOUS_NUMBER.fullmatch, strings[name]))):
            continue
        mark = evidence.get(name) or decimal or _get_unique_mark(evidence.values()) or default
        if mark is None and (evidence or not assume_point or _suggests_grouping(strings[name])):
            raise InputError(
                f"Column {name!r} holds {ambiguous[0].strip()!r}, whose separator may mark "
                "decimals or thousands. Pass --decimal . or --decimal , on the command line. In "
                "Python, convert the column, as with pandas.read_csv(decimal=, thousands=)."
            )
        mark = mark or "."
        padded = {cell: cell.strip() + ("0" if mark in cell else mark + "0") for cell in ambiguous}
        cells = [padded.get(cell, cell) for cell in table[name].tolist()]
        result[name] = pd.Series(cells, table.index, dtype=object)
    return result


def detect_decimal(table: pd.DataFrame) -> str | None:
    """Return the decimal mark that the first rows of `table` show, if they agree on one."""
    columns = table.head(SAMPLE_CELL_COUNT).items()
    return _get_unique_mark(_detect_decimal_marks(_get_strings(column)) for _, column in columns)


def infer_decimal(notations: Iterable[str]) -> str | None:
    """Return the decimal mark that the `notations` of fitted columns imply, if they agree."""
    return _get_unique_mark(DECIMAL_BY_NOTATION.get(notation, "") for notation in notations)


def resolve_arguments(**arguments: Any) -> dict[str, Any]:
    """Apply `resolve_number_format` to the columns of all `arguments`, such as Y, T and X.

    The arguments must have equally many rows. One with no ambiguous number is returned as it is.
    """
    frames = {key: to_frame(value, key) for key, value in arguments.items() if value is not None}
    columns = {
        f"{key}[{name}]": column.reset_index(drop=True)
        for key, frame in frames.items()
        for name, column in frame.select_dtypes(["object", "string"]).items()
    }
    resolved = resolve_number_format(pd.DataFrame(columns))
    changed = {label for label, column in columns.items() if not resolved[label].equals(column)}
    for key, frame in frames.items():
        if names := [name for name in frame.columns if f"{key}[{name}]" in changed]:
            for name in names:
                frame[name] = resolved[f"{key}[{name}]"].set_axis(frame.index)
            arguments[key] = _restore_container(arguments[key], frame)
    return arguments


def _restore_container(original: Any, frame: pd.DataFrame) -> Any:
    """Return the cells of `frame` with the column names, the index and the rank of `original`."""
    if isinstance(original, pd.Series):
        return frame.iloc[:, 0].rename(original.name)
    if isinstance(original, pd.DataFrame):
        return frame.set_axis(original.columns, axis="columns")
    if has_column_names(original):
        return {name: column.array for name, column in frame.items()}
    return frame.to_numpy().reshape(np.shape(original))


def _get_strings(column: pd.Series) -> list[str]:
    """Return the distinct string cells of `column`. A categorical has none."""
    if column.dtype != object and not isinstance(column.dtype, pd.StringDtype):
        return []
    return list(dict.fromkeys(cell for cell in column.tolist() if isinstance(cell, str)))


def _detect_decimal_marks(cells: list[str]) -> str:
    """Return the decimal marks that fit `cells`: both, one, or none if they are not numbers."""
    marks = ".,"
    for index, cell in enumerate(cells):
        if len(marks) == 1 and index >= SAMPLE_CELL_COUNT:
            break
        text = parsing.format_label(cell).replace("−", "-")
        if not text.isdigit() and text.casefold() not in parsing.MISSING_MARKERS:
            text = re.sub("[ '’]", "", text) if re.fullmatch(parsing.SPACED_NUMBER, text) else text
            if not (marks := "".join(m for m in marks if PATTERN_BY_DECIMAL[m].fullmatch(text))):
                break
    return marks


def _get_unique_mark(marks: Iterable[str]) -> str | None:
    """Return the only decimal mark among `marks`, or None. Other strings are ignored."""
    distinct = set(marks) & {".", ","}
    return distinct.pop() if len(distinct) == 1 else None


def _suggests_grouping(cells: list[str]) -> bool:
    """Return whether `cells` hold a comma, or three-digit integers as in `807` beside `1.204`."""
    return any("," in cell or re.fullmatch(r"\s*[-+−]?\d{3}\s*", cell) for cell in cells)
