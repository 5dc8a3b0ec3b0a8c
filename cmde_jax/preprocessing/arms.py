"""Encode a discrete treatment column as arm indices. The control is arm 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.preprocessing import parsing

MAX_ARM_COUNT = 20  # A column with more distinct values is rejected as a discrete treatment.
# A minus sign is not a missing value here, because the arms may be + and -.
MISSING_ARM_MARKERS = tuple(marker for marker in parsing.MISSING_MARKERS if marker != "-")

Arm = bool | int | float | str


@dataclass(frozen=True)
class Arms:
    """The mapping between the user's treatment values and arm indices.

    Attributes:
        labels: The value of each arm: the control, then the others in sorted order.
    """

    labels: tuple[Arm, ...]

    def __str__(self) -> str:
        return ", ".join(map(repr, self.labels))

    def get_indices(self, values: Any, description: str) -> np.ndarray:
        """Return the int32 arm index of each of `values`, which may be a scalar.

        Raises:
            InputError: If a value is not an arm. `description` is the message's subject.
        """
        series = pd.Series(np.ravel(np.asarray(values, dtype=object)))
        if isinstance(self.labels[0], str):
            indices = pd.Index(self.labels, dtype=object).get_indexer(get_arm_labels(series))
        else:  # Compare to float32 precision, which may be that of the column.
            numbers = parsing.parse_column(series).numbers[:, None]
            distances = np.abs(numbers - np.array(self.labels, float))
            is_arm = (distances <= 1e-7 * np.abs(numbers)).any(axis=1)
            indices = np.where(is_arm, distances.argmin(axis=1), -1)
        if (indices < 0).any():
            label = parsing.format_label(series[indices < 0].iloc[0])
            raise InputError(f"{description} is {label!r}, which is not an arm. Use one of {self}.")
        return indices.astype(np.int32)


def get_arm_labels(column: pd.Series) -> pd.Series:
    """Return the treatment `column` as text, with NaN where it is missing."""
    return parsing.to_labels(column, MISSING_ARM_MARKERS)


def read_arms(column: pd.Series, control: Arm | None) -> tuple[Arms, np.ndarray]:
    """Find the arms of a treatment column.

    Args:
        column: The treatment of each training row.
        control: The control arm. For numeric arms the default is the lowest. Text has no order, so
            text arms require it.

    Returns:
        The arms, and the arm index of each row.
    """
    treatment = parsing.InputColumn(column)
    text = treatment.to_labels(MISSING_ARM_MARKERS)
    remedy = "Drop those rows, or assign them an arm."
    parsing.reject_rows(text.isna(), "The treatment is missing", remedy)
    numbers, _, notation = treatment.parsed
    # Codes such as 1.1 and 1.10 are two arms, though they are one number.
    has_codes = text[numbers % 1 > 0].groupby(numbers[numbers % 1 > 0]).nunique().gt(1).any()
    is_text = np.isnan(numbers).any() or notation in parsing.DATE_FORMATS or has_codes
    labels: list[Arm] = sorted(set(text)) if is_text else _get_numeric_labels(numbers, column)
    _validate_labels(labels)
    arms = Arms(tuple(labels))
    if control is not None:
        labels.insert(0, labels.pop(arms.get_indices(control, "The control")[0]))
    elif is_text:
        raise InputError(
            f"The arms are text, so the control must be named: one of {arms}. "
            "Pass control= in Python, or --control on the command line."
        )
    arms = Arms(tuple(labels))
    return arms, arms.get_indices(column, "The treatment")


def _get_numeric_labels(numbers: np.ndarray, column: pd.Series) -> list[Arm]:
    """Return the sorted distinct `numbers`, as booleans or integers if `column` holds those."""
    distinct = np.unique(numbers).tolist()
    if all(str(value).strip().casefold() in ("true", "false") for value in column.unique()):
        return [bool(value) for value in distinct]
    return [int(value) if value.is_integer() else value for value in distinct]


def _validate_labels(labels: list[Arm]) -> None:
    """Check that there are 2 to `MAX_ARM_COUNT` `labels`, distinct in more than letter case."""
    if len(labels) == 1:
        raise InputError(f"The treatment has a single arm, {labels[0]!r}. Include at least two.")
    if len(labels) > MAX_ARM_COUNT:
        raise InputError(
            f"The treatment has {len(labels):,} distinct values, and the limit is {MAX_ARM_COUNT} "
            "arms. Check that it is the right column. For doses, molecules, graphs or vectors, use "
            "cmde_jax.SIN, or --treatment-kind dose or smiles on the command line."
        )
    label_by_key: dict[str, Arm] = {}
    for label in labels:
        if (previous := label_by_key.setdefault(str(label).casefold(), label)) != label:
            raise InputError(
                f"The arms {previous!r} and {label!r} differ only in letter case. "
                "Use one spelling if they are one arm, or rename one if they are two."
            )
