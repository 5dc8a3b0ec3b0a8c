"""Read a Stata file, and convert between the codes and the value labels of its variables."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from cmde_jax.preprocessing import parsing

ValueLabels = Mapping[str, str]  # The label of each code. The keys are text, as in JSON.
NONRESPONSE = re.compile(
    r"(?i)[-\d.:)\[\] ]*"  # Stata's `numlabel` prefixes the code.
    r"(refus(ed|al)|declined|missing|unknown|dk|niu|inapplicable|no (answer|response|data)"
    r"|do(n['’]?t| not) know|not (applicable|answered|ascertained|asked|known|stated|reported"
    r"|in universe))\b"
)
SENTINEL_CODE = re.compile(r"-9\d*|99\d+")
BOUND_LABEL = re.compile(r"(?i)\d|top|bottom|max|min|more|less|over|under|above|below")


def read_stata(path: Path) -> pd.DataFrame:
    """Read `path`, and store the labels of each labelled variable in `attrs["value_labels"]`.

    A variable is categorical if at least half of its distinct codes have a label. Any other, such
    as an age with the top code "89 or older", keeps its numbers.
    """
    with pd.read_stata(path, convert_categoricals=False, iterator=True) as reader:
        table = reader.read()
        label_sets = reader.value_labels()
        # pandas has no public mapping from variables to label sets, which variables may share.
        set_names = dict(zip(table.columns, reader._lbllist, strict=True))
    names = [name for name in table.select_dtypes("number") if set_names[name] in label_sets]
    value_labels = {name: _make_labels_unique(label_sets[set_names[name]]) for name in names}
    for name, labels in value_labels.items():
        labelled = apply_labels(table[name], labels)
        labelled_count = len(labels.keys() & set(parsing.to_labels(table[name])))
        if parsing.parse_column(labelled).unparsed.empty:  # Labels are numbers, dates or markers.
            table[name] = labelled.astype(object)
        elif 2 * labelled_count >= table[name].nunique():
            table[name] = labelled
    table.attrs["value_labels"] = value_labels
    return table


def _make_labels_unique(labels: Mapping[int, str]) -> dict[str, str]:
    """Append the code to any label that several codes share, so that they stay distinct."""
    texts = {str(code): parsing.format_label(text) for code, text in labels.items() if text.strip()}
    counts = Counter(t.casefold() for t in texts.values() if not parsing.is_missing_marker(t))
    shared = [code for code, text in texts.items() if counts[text.casefold()] > 1]
    return texts | {code: f"{texts[code]} ({code})" for code in shared}


def apply_labels(column: pd.Series, labels: ValueLabels) -> pd.Series:
    """Return `column` as a categorical in which each code is replaced by its label, if any."""
    # A text cell that equals a label is that label. A number is a code, even if a label is "1".
    reserved = set() if pd.api.types.is_numeric_dtype(column) else set(labels.values())
    replacements = {code: text for code, text in labels.items() if code not in reserved}
    return _replace_cells(column, replacements).astype("category")


def restore_codes(column: pd.Series, labels: ValueLabels) -> pd.Series:
    """Return `column` with codes in place of its labels, for use as numbers.

    A code whose label marks a nonresponse, such as -9 for "Refused", becomes missing.
    """
    unparsed = set(parsing.parse_column(column).unparsed)
    replacements = {text: code for code, text in labels.items() if text in unparsed}
    for code, text in labels.items():
        if _is_nonresponse(code, text):
            replacements |= {code: "", text: ""}
    if pd.api.types.is_numeric_dtype(column):
        return column.mask(column.isin([int(c) for c in labels if c in replacements]))
    return _replace_cells(column, replacements)


def _is_nonresponse(code: str, text: str) -> bool:
    """Return whether `code`, whose label is `text`, stands for a missing value."""
    if code in ("0", "1") and re.search("(?i)refus|declin", text):  # As in accepted or refused.
        return False
    if code in ("-1", "2", "3") and text.casefold() == "declined":  # As in improved or declined.
        return False
    is_sentinel = SENTINEL_CODE.fullmatch(code) and not BOUND_LABEL.search(text)
    return bool(is_sentinel or parsing.is_missing_marker(text) or NONRESPONSE.match(text))


def _replace_cells(column: pd.Series, replacements: Mapping[str, str]) -> pd.Series:
    """Return the labels of `column`, with those that are keys of `replacements` replaced."""
    text = parsing.to_labels(column, missing=("",))
    replaced = text.map(replacements).astype(object).fillna(text)
    return replaced.set_axis(column.index).rename(column.name)
