"""Decide whether a column holds unordered levels or quantities."""

import re

import numpy as np
import pandas as pd

from cmde_jax.preprocessing.parsing import DATE, YEAR_MONTH, InputColumn, to_input_column, to_labels

MAX_LABEL_COUNT = 10  # Up to this many quantities, such as "10 mg" and "20 mg", may be labels.
CURRENCY_CODES = (
    "AED AFN AMD ARS AUD AZN BDT BGN BHD BOB BRL BWP BYN CAD CDF CHF CLP CNY COP CRC CZK DEM DKK "
    "DOP DZD EGP ETB EUR FRF GBP GEL GHS GTQ HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD "
    "JPY KES KGS KHR KRW KWD KZT LAK LBP LKR LRD MAD MDL MGA MKD MMK MNT MUR MWK MXN MYR MZN NAD "
    "NGN NIO NOK NPR NZD OMR PEN PHP PKR PLN PYG QAR RMB RON RSD RUB RWF SAR SDG SEK SGD SLL THB "
    "TJS TND TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND XAF XOF YER ZAR ZMW"
)
CURRENCY = (
    r"(?:[A-Z]{0,3}[$¢-¥֏؋৳฿៛\u20a0-\u20c0﷼＄￠￡￥￦]"  # Unicode's currency symbols.
    rf"|(?:{CURRENCY_CODES.replace(' ', '|')})(?!0\d)"
    r"|(?i:usd|eur|gbp|inr|rs|rp|kr|ksh|tsh|ush|tk|zł|kč|fr)\.?(?=[ .])|R[sp]\.?|S/\.?|R(?= ))"
)
NUMBER = rf"[-+−(<>≤≥~≈]?=? ?{CURRENCY}? ?[-+−]?\.?\d[\d.,'’/: ]*"
QUANTITY = rf"{NUMBER}(?:%|{CURRENCY})?\)?|(?:{DATE}).*"
# A unit may contain digits, as in "kg/m2" and "1h 30m". A range or an ordinal has no unit.
NUMBER_WITH_UNIT = rf"^{NUMBER}(?![-–—]|to |(?:st|nd|rd|th)\b)([^\d.,'’/: ]\D*|[a-zµ].*)$"
RANGE = rf"{NUMBER}k? ?(?:[-–—]|to) ?{NUMBER}\D*"
CODE = r"[A-Z]{1,2}\d[\d.]*|\d+[A-Z]"  # Such as the ICD-9 code V10.3, among numeric ones.


def is_categorical(column: pd.Series | InputColumn) -> bool:
    """Return whether `column` holds unordered levels.

    A categorical dtype does. Text does unless it holds quantities: numbers or dates, perhaps with
    a currency or a unit, or among placeholders such as "unknown". `to_numbers` then parses or
    rejects those.
    """
    column = to_input_column(column)
    if isinstance(column.series.dtype, pd.CategoricalDtype):
        return True
    if pd.api.types.is_numeric_dtype(column.series):
        return False
    numbers, unparsed, _ = column.parsed
    if unparsed.empty:  # Repeated numbers with leading zeros are codes, such as ZIP codes.
        return any(re.match(r"0\d{3}", code) for code in _get_digit_codes(column.series))
    numbers = numbers[~np.isnan(numbers)]
    counts = unparsed.value_counts()
    distinct = counts.index.to_series().astype(object)
    value_count = len(counts) + len(np.unique(numbers))
    is_month = distinct.str.fullmatch(YEAR_MONTH)
    is_date = is_month | distinct.str.match(DATE)
    is_range = distinct.str.fullmatch(RANGE) & ~is_date
    # Bands such as "18-24", or fiscal years such as "2011-12", of which some resemble months.
    if is_range.sum() >= value_count / 3 or is_range.sum() >= is_month.sum() / 5 > 0:
        return True
    is_label = distinct.str.match("[A-Z<>≤≥]") & ~is_date
    max_label_count = min(MAX_LABEL_COUNT, len(unparsed) / 5)
    if is_label.all() and not len(numbers) and value_count <= max_label_count:
        return True  # Such as "<65" and ">=65", or "TRY1" and "TRY2".
    is_quantity = distinct.str.fullmatch(QUANTITY) | is_month
    if counts[is_quantity].sum() >= counts.sum() / 2:
        return False
    if value_count > MAX_LABEL_COUNT:
        is_quantity |= _find_units(distinct)
    if distinct[~is_quantity].str.fullmatch(CODE).sum() > max(3, value_count / 50):
        return True
    other_counts = counts[~is_quantity]
    quantity_count = len(numbers) + counts[is_quantity].sum()
    if value_count - len(other_counts) > MAX_LABEL_COUNT:
        return bool(other_counts.sum() >= quantity_count and len(other_counts) >= value_count / 2)
    return bool(other_counts.sum() >= quantity_count / 20)


def _find_units(cells: pd.Series) -> pd.Series:
    """Return which `cells` are a number and a unit. Suffixes that vary much are not units."""
    units = cells.str.extract(NUMBER_WITH_UNIT)[0].astype(object).dropna()
    units = units.str.replace(r"[\d.]+", "", regex=True)
    max_count = 10 if units.str.match("[a-zµ].").mean() > 0.5 else 3
    is_regular = units.value_counts().iloc[:max_count].sum() >= 0.95 * len(units)
    return pd.Series(cells.index.isin(units.index) & is_regular, cells.index)


def categorize_digit_strings(column: pd.Series) -> pd.Series:
    """Convert a column that its source declares as text to a categorical, if it holds digit codes.

    Other text is left to `is_categorical`, so that measurements stored as text stay numbers.
    """
    return column.astype("category") if _get_digit_codes(column) else column


def _get_digit_codes(column: pd.Series) -> list[str]:
    """Return the distinct cells of `column` if all are digit strings and most repeat, else none."""
    is_text = pd.api.types.infer_dtype(column) == "string"
    if not is_text or len(distinct := column.dropna().unique()) > len(column) / 2:
        return []
    codes = to_labels(pd.Series(distinct)).dropna().tolist()
    return codes if all(map(str.isdecimal, codes)) else []
