"""Group the labels of a categorical column into levels, and match new labels to those levels."""

import warnings

import numpy as np
import pandas as pd

from cmde_jax.errors import InputWarning
from cmde_jax.preprocessing.parsing import BOOLEANS, MISSING_MARKERS

MISSING_LEVEL = ""
# Letter case is insignificant in a word, but can be the only difference between two codes.
WORD = r"(?i)[^\W\d_]{3}|^(no|[mfyn])$"
GENOTYPE = r"(?i)^(?:([a-z])[/|]?\1+\W*)+$"


def count_levels(indices: np.ndarray, labels: pd.Series) -> pd.DataFrame:
    """Return the levels of a training column, sorted without regard to letter case.

    Args:
        indices: Each row's index into `labels`.
        labels: The distinct labels of the column.

    Returns:
        A row for each level, with its most frequent spelling as `label`, and its `fraction` of the
        training rows.
    """
    labels = labels.mask(_find_missing_markers(labels), MISSING_LEVEL)
    table = pd.DataFrame({"label": labels, "fraction": np.bincount(indices) / len(indices)})
    table = table.sort_values(["fraction", "label"], ascending=[False, True])
    levels = table.groupby(_normalize_labels(labels)).agg({"label": "first", "fraction": "sum"})
    return levels.sort_index(key=lambda keys: keys.str.casefold(), kind="stable")


def _normalize_labels(labels: pd.Series) -> pd.Series:
    """Return the key of each label. Labels with equal keys are one level.

    `Male` and `male.` have the same key. `AA`, `Aa` and `aa` have three.
    """
    text = labels.str.normalize("NFKC").str.replace(r"(?<=\w)\.$", "", regex=True)
    is_word = (text.str.count(WORD) > 0) & ~text.str.match(GENOTYPE)
    return text.mask(is_word, text.str.casefold()).replace(BOOLEANS)


def _find_missing_markers(labels: pd.Series) -> pd.Series:
    """Return whether each distinct label of a training column stands for a missing value.

    A marker such as `NA` is a level if the column has blank cells too, or if it matches the other
    levels: `NA` among capitalised abbreviations, or `-` beside `+`.
    """
    if (is_blank := labels == MISSING_LEVEL).any():
        return is_blank
    is_marker = labels.str.casefold().isin(MISSING_MARKERS)
    is_abbreviation = (labels == "NA") & labels[~is_marker].str.fullmatch("[A-Z]{2,5}").all()
    return is_marker & ~is_abbreviation & ~((labels == "-") & (labels == "+").any())


def match_labels(labels: pd.Series, levels: tuple[str, ...], name: str) -> np.ndarray:
    """Return the index of each of `labels` in `levels`, or -1 if there is none.

    A label that equals no level matches the only one that differs from it in letter case or in a
    trailing `.0`. Failing that, a missing-value marker matches the missing level. Any other
    unmatched label causes an `InputWarning` about the column `name`.
    """
    keys, level_keys = map(_normalize_labels, (labels, pd.Series(levels, dtype=object)))
    is_marker = labels.str.casefold().isin(MISSING_MARKERS)
    missing_keys = keys.mask(is_marker, MISSING_LEVEL)
    indices = _find_unique_indices(keys, level_keys)
    for fallback in (_relax_keys(keys), _relax_keys(level_keys)), (missing_keys, level_keys):
        indices = np.where(indices < 0, _find_unique_indices(*fallback), indices)
    if len(unseen := labels[(indices < 0) & ~is_marker]):
        problem = f"Column {name!r} has {len(unseen):,} level(s) not seen in training"
        message = f"{problem}, such as {unseen.iloc[0]!r}. They are treated as missing."
        warnings.warn(message, InputWarning, stacklevel=3)
    return indices


def _relax_keys(keys: pd.Series) -> pd.Series:
    """Return `keys` in lower case, and integers without a trailing `.0`."""
    return keys.str.casefold().str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)


def _find_unique_indices(keys: pd.Series, level_keys: pd.Series) -> np.ndarray:
    """Return the index of each of `keys` in `level_keys`, or -1 unless it occurs exactly once."""
    unique = level_keys.drop_duplicates(keep=False)
    return np.append(unique.index, -1)[pd.Index(unique, dtype=object).get_indexer(keys)]
