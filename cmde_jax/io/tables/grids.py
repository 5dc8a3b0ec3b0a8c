"""Find the table in the rows of a text file or a worksheet."""

import itertools
import re
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

SAMPLE_ROW_COUNT = 100  # The leading rows from which the header and the delimiter are detected.
NUMBER = re.compile(r"\s*[-+]?[\d.,]+")


def _count_values(row: Sequence[Any]) -> int:
    """Return the number of cells of `row` that are not blank."""
    return sum(bool(str(cell).strip()) for cell in row)


def is_blank(cells: Iterable[Any]) -> bool:
    """Return whether all `cells` are empty or whitespace."""
    return not any(str(cell).strip() for cell in cells)


def find_header(rows: Sequence[Sequence[Any]]) -> int:
    """Return the index of the header: the first row that is not much shorter than the others.

    If that row holds mostly numbers, the header is the row above, which names only some columns.
    """
    indices = (index for index, row in enumerate(rows) if not is_blank(row))
    sample = {index: rows[index] for index in itertools.islice(indices, SAMPLE_ROW_COUNT)}
    if not sample:
        return 0
    counts = {index: _count_values(row) for index, row in sample.items()}
    min_count = max(1, statistics.median(counts.values()) / 2) if max(counts.values()) > 2 else 0
    width = statistics.median_high(map(len, sample.values()))
    min_width = min(width - 1, (width + 1) / 2)
    candidates = (i for i, row in sample.items() if counts[i] > min_count and len(row) > min_width)
    index = next(candidates, min(sample))
    previous = sample.get(index - 1, ())
    is_data = 2 * sum(bool(NUMBER.fullmatch(str(cell))) for cell in rows[index]) > len(rows[index])
    is_partial_header = len(previous) == width and _count_values(previous) > 1
    return index - 1 if is_data and is_partial_header else index


def build_frame(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    """Return a frame of objects from `rows`, whose first is the header.

    Blank rows, and blank columns without a name, are dropped.
    """
    rows = [row for row in rows if not is_blank(row)]
    if not rows:
        return pd.DataFrame()
    grid = pd.DataFrame(rows, dtype=object).fillna("")
    grid = grid.loc[:, [not is_blank(column) for _, column in grid.items()]]
    names = [str(name).strip() or f"Unnamed: {index}" for index, name in enumerate(grid.iloc[0])]
    return grid.iloc[1:].set_axis(names, axis="columns").reset_index(drop=True)
