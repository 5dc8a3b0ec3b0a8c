"""Parse one column of any dtype, dates included, into numbers or into text labels."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from cmde_jax.errors import InputError

MISSING_MARKERS = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "nat", ".", "?", "-")
# The syntax of a number, keyed by its thousands separator.
NUMBER_PATTERNS = {
    ",": re.compile(r"[-+]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d+)?|\.\d+)([eE][-+]?\d+)?"),
    ".": re.compile(r"[-+]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?|,\d+)([eE][-+]?\d+)?"),
}
SPACED_NUMBER = r"[-+]?[1-9]\d{0,2}([ '’]\d{3})+([.,]\d+)?"
BOOLEANS = {"true": "1", "false": "0"}

ISO_FORMAT = "ISO8601"
DATE_FORMATS = (
    *(ISO_FORMAT, "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y"),
    *("%m/%Y", "%m-%Y", "%b %Y", "%B %Y", "%b-%Y", "%YM%m"),
)
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
# The prefix of a date. It also matches forms that `DATE_FORMATS` omits, such as two-digit years.
DATE = (
    r"\d{4}[-/]\d\d?[-/]\d"
    rf"|(\d\d?[-/.]\d\d?[-/.]|\d\d?[- ]?{MONTH}[- ]?|{MONTH} \d\d?, )(\d\d){{1,2}}\b"
)
YEAR_MONTH = (
    r"(19|20)\d\d[-/Mm](0?[1-9]|1[0-2])|(0?[1-9]|1[0-2])[-/](19|20)\d\d"
    rf"|{MONTH}[- /](19|20)\d\d|(19|20)\d\d[- ]{MONTH}|(?=\w{{3}}-){MONTH}-\d\d"
)
EPOCH = pd.Timestamp(0, tz="UTC").as_unit("s")  # Nanoseconds would not reach the year 9999.


class ParseResult(NamedTuple):
    """The numeric reading of a column.

    Attributes:
        numbers: The cells as float64, with NaN where a cell is missing or is not a number.
        unparsed: The cells that are neither numbers nor missing, indexed by row.
        notation: One of `DATE_FORMATS`, the thousands separator if the column has commas, or empty.
    """

    numbers: np.ndarray
    unparsed: pd.Series = pd.Series([], dtype=object)
    notation: str = ""


@dataclass(frozen=True, eq=False)
class InputColumn:
    """A column that caches its parsed forms, so that validation and encoding parse it only once.

    Attributes:
        series: The cells as the user passed them.
        notation: The notation of the column in training. Commas and dates are read in it if it
            fits, and otherwise in the only notation that does.
    """

    series: pd.Series
    notation: str = ""

    @functools.cached_property
    def factorized(self) -> tuple[np.ndarray, pd.Series]:
        """Each row's index into the distinct labels, and those labels. A null's label is empty."""
        try:
            indices, values = pd.factorize(self.series.astype(object), use_na_sentinel=False)
        except TypeError as error:
            message = f"Column {self.series.name!r} holds lists or dicts. Split them into columns."
            raise InputError(message) from error
        labels = np.array([format_label(value) for value in values], dtype=object)
        label_indices, distinct = pd.factorize(np.where(pd.isna(values), "", labels))
        return label_indices[indices], pd.Series(distinct, dtype=object)

    @functools.cached_property
    def parsed(self) -> ParseResult:
        """The cells as numbers. Booleans are 0 and 1, and dates and durations are in days."""
        series = self.series
        kind = types.infer_dtype(self.series)
        expects_dates = self.notation in DATE_FORMATS
        is_numeric = types.is_numeric_dtype(series) or kind in ("floating", "integer", "decimal")
        if is_numeric and not types.is_complex_dtype(series) and not expects_dates:
            return ParseResult(series.to_numpy(np.float64, na_value=np.nan))
        if kind in ("date", "datetime", "datetime64"):
            days = _convert_to_days(pd.to_datetime(series, utc=True) - EPOCH)
            return ParseResult(days, notation=ISO_FORMAT)
        if kind in ("timedelta", "timedelta64"):
            return ParseResult(_convert_to_days(pd.to_timedelta(series)))
        if kind == "string" and not self.notation:  # A fast path for plain numbers in a text file.
            numbers = pd.to_numeric(series.astype(object), errors="coerce").to_numpy(np.float64)
            if all(map(is_missing_marker, series[np.isnan(numbers)].dropna().unique())):
                return ParseResult(numbers)
        if kind.startswith(("mixed", "categorical")) and not expects_dates:
            # A float among text cells has no notation: 1.204 must not become 1204.
            cells = series.astype(object).to_numpy()
            is_float = np.array([isinstance(cell, float | np.floating) for cell in cells], bool)
            result = _parse_text(self.to_labels().mask(is_float), self.notation)
            if result.notation not in DATE_FORMATS:
                result.numbers[is_float] = cells[is_float]
                return result
        return _parse_text(self.to_labels(), self.notation)

    def to_labels(self, missing: tuple[str, ...] = MISSING_MARKERS) -> pd.Series:
        """Return each row's label, or NaN if the label in lower case is one of `missing`."""
        indices, labels = self.factorized
        return labels.mask(labels.str.casefold().isin(missing)).take(indices).reset_index(drop=True)

    def to_numbers(self, description: str) -> np.ndarray:
        """Return the cells as float64, with NaN where a cell is missing.

        Raises:
            InputError: If a cell is text or infinite. `description` is the message's subject.
        """
        numbers, unparsed, _ = self.parsed
        if len(unparsed):
            raise InputError(
                f"{description} should hold numbers, but holds {unparsed.iloc[0]!r} in "
                f"{format_rows(unparsed.index)}. Write plain numbers, with a decimal point and no "
                "units or thousands separators, and dates as YYYY-MM-DD, so that day and month "
                "cannot be confused. Leave unknown values empty. If the values are codes, add a "
                "prefix such as 'code_' to each, or give the column the category dtype."
            )
        reject_rows(np.isinf(numbers), f"{description} is infinite", "Correct or drop those rows.")
        return numbers


def to_input_column(column: pd.Series | InputColumn, notation: str = "") -> InputColumn:
    """Wrap a series with `notation`. Return an `InputColumn` unchanged, with its cache."""
    return column if isinstance(column, InputColumn) else InputColumn(column, notation)


def parse_column(column: pd.Series, notation: str = "") -> ParseResult:
    """Return `InputColumn.parsed` for a series that is read only once."""
    return InputColumn(column, notation).parsed


def to_labels(column: pd.Series, missing: tuple[str, ...] = MISSING_MARKERS) -> pd.Series:
    """Return `InputColumn.to_labels` for a series that is read only once."""
    return InputColumn(column).to_labels(missing)


def to_numbers(column: pd.Series, description: str, notation: str = "") -> np.ndarray:
    """Return `InputColumn.to_numbers` for a series that is read only once."""
    return InputColumn(column, notation).to_numbers(description)


def format_label(value: object) -> str:
    """Return the text that identifies `value` as a level or an arm.

    Whitespace and accents are normalised, and an integer has the same label in every dtype.

    >>> format_label(2.0), format_label(True), format_label(" New  York ")
    ('2', '1', 'New York')
    """
    if isinstance(value, bool | np.bool_ | float | np.floating) and float(value).is_integer():
        return str(int(value))
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def is_missing_marker(text: str) -> bool:
    """Return whether `text` is one of `MISSING_MARKERS`, ignoring letter case and whitespace."""
    return format_label(text).casefold() in MISSING_MARKERS


def format_rows(indices: Sequence[int] | np.ndarray | pd.Index) -> str:
    """Describe the rows at the zero-based `indices` for an error message.

    >>> format_rows([3, 7, 8])
    'row 4 and 2 more (counting from 1)'
    """
    suffix = f" and {len(indices) - 1:,} more" if len(indices) > 1 else ""
    return f"row {indices[0] + 1:,}{suffix} (counting from 1)"


def reject_rows(is_invalid: np.ndarray | list[bool], problem: str, remedy: str) -> None:
    """Raise an `InputError` that names the first row where `is_invalid` is true, if there is one.

    The message is the clause `problem`, the rows, and the sentence `remedy`.
    """
    if len(indices := np.flatnonzero(is_invalid)):
        raise InputError(f"{problem} in {format_rows(indices)}. {remedy}")


def _parse_text(labels: pd.Series, notation: str) -> ParseResult:
    """Parse each distinct label once, as dates if most rows hold one and otherwise as numbers."""
    indices, distinct = pd.factorize(labels, use_na_sentinel=False)
    text = pd.Series(distinct, dtype=object)
    is_date = text.str.match(DATE, na=False)
    expects_dates = notation in DATE_FORMATS
    # Every cell must be a year-month, because the fiscal year 2011-12 resembles one.
    if expects_dates or all(re.fullmatch(YEAR_MONTH, cell) for cell in text.dropna()):
        is_date |= text.str.fullmatch(YEAR_MONTH, na=False)
    if expects_dates or is_date.to_numpy(bool)[indices].sum() > labels.count() / 2:
        numbers, notation = _parse_dates(text.where(is_date), notation)
    else:
        numbers, notation = _parse_numbers(text, notation)
    is_unparsed = np.isnan(numbers) & text.notna().to_numpy()
    return ParseResult(numbers[indices], labels[is_unparsed[indices]], notation)


def _parse_numbers(text: pd.Series, notation: str) -> tuple[np.ndarray, str]:
    """Return the value of each cell of `text`, or NaN, and the thousands separator, if any."""
    text = text.str.replace("−", "-")
    is_spaced = text.str.fullmatch(SPACED_NUMBER, na=False)
    if not text[is_spaced].str.fullmatch(r"\d{3}( \d{3})+").all():  # Those may be lists of codes.
        text = text.mask(is_spaced, text.str.replace("[ '’]", "", regex=True))
    numbers = pd.to_numeric(text.str.casefold().replace(BOOLEANS), errors="coerce")
    if notation or numbers.count() < text.count():
        cells = text.dropna()
        separators = [s for s in NUMBER_PATTERNS if all(map(NUMBER_PATTERNS[s].fullmatch, cells))]
        if notation in separators or len(separators) == 1:
            separator = notation if notation in separators else separators[0]
            plain = text.str.replace(separator, "").str.replace(",", ".")
            return pd.to_numeric(plain).to_numpy(np.float64), separator
    return numbers.to_numpy(np.float64), ""


def _parse_dates(text: pd.Series, notation: str) -> tuple[np.ndarray, str]:
    """Return the days since 1970 of each cell of `text`, or NaN, and the format that was used.

    The format is ISO 8601, or `notation`, or else the one of `DATE_FORMATS` that parses the most
    cells. If two formats tie and disagree, as for `01/02/2020`, every result is NaN.
    """

    def parse_format(date_format: str) -> np.ndarray:
        dates = pd.to_datetime(text, errors="coerce", format=date_format, utc=True)
        return _convert_to_days(dates - EPOCH)

    for date_format in (ISO_FORMAT, notation) if notation in DATE_FORMATS else (ISO_FORMAT,):
        if np.isfinite(days := parse_format(date_format)).sum() > text.count() / 2:
            return days, date_format
    results = {date_format: parse_format(date_format) for date_format in DATE_FORMATS}
    counts = {date_format: np.isfinite(days).sum() for date_format, days in results.items()}
    first, *others = (key for key, count in counts.items() if count == max(counts.values()))
    if all(np.array_equal(results[first], results[other], equal_nan=True) for other in others):
        # A tie does not determine the format of later rows.
        return results[first], ISO_FORMAT if others else first
    return np.full(len(text), np.nan), ISO_FORMAT


def _convert_to_days(durations: pd.Series) -> np.ndarray:
    """Return `durations` in days, as float64."""
    return (durations / pd.Timedelta(days=1)).to_numpy(np.float64)
