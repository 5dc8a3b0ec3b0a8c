"""The input table of a command: its cells as in the file, and the values passed to a model."""

import csv
import difflib
import re
import textwrap
from argparse import Namespace
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.io.tables import stata
from cmde_jax.io.tables.files import read_table
from cmde_jax.preprocessing.outcome import parse_outcome
from cmde_jax.preprocessing.parsing import to_labels
from cmde_jax.preprocessing.table import number_format
from cmde_jax.preprocessing.table.encoder import NumericColumn, TableEncoder

CONVENTIONAL_DECIMAL_BY_DELIMITER = {",": ".", ";": ","}
CODE_PREFIX = r"(?i)(?:\d+\W+)?"  # Stata's `numlabel` writes "1. Yes".
CONTROL_LABEL = re.compile(
    rf"{CODE_PREFIX}(control|placebo|comparison|sham|untreated|unexposed|usual care|no(ne|t|n)?)\b"
)


class InputFile:
    """The table `arguments.data`, read with the format options, and the metadata of its file.

    Attributes:
        path: The path of the file.
        cells: The table as it is copied to the output.
        decimal: The value of `--decimal`.
        delimiter: The delimiter of a text file, or None for any other file.
        value_labels: The labels of each labelled variable of a Stata file.
    """

    def __init__(self, arguments: Namespace) -> None:
        self.path, self.decimal = arguments.data, arguments.decimal
        self.cells = read_table(self.path, arguments.encoding, arguments.delimiter, arguments.sheet)
        metadata, self.cells.attrs = self.cells.attrs, {}
        self.delimiter: str | None = metadata.get("delimiter")
        self.value_labels: Mapping[str, stata.ValueLabels] = metadata.get("value_labels", {})

    def find_column(self, name: str) -> str:
        """Return the column called `name`, ignoring case if that is unambiguous."""
        columns = list(self.cells)
        if name.strip() in columns:
            return name.strip()
        matches = [column for column in columns if column.casefold() == name.strip().casefold()]
        if len(matches) == 1:
            return matches[0]
        hint = "Check that the file starts with its header, and pass --delimiter if it is misread."
        if suggestions := matches or difflib.get_close_matches(name, columns, 1):
            hint = f"Did you mean {suggestions[0]!r}?"
        header = textwrap.shorten(", ".join(columns), 300, placeholder=" ...")
        raise InputError(f"There is no column {name!r}. {hint} The columns are: {header}")

    def find_columns(self, text: str) -> list[str]:
        """Return the distinct columns in the comma-separated `text`, which may use CSV quoting."""
        names = next(csv.reader([text], skipinitialspace=True), [])
        return list(dict.fromkeys(self.find_column(name) for name in names if name.strip()))

    def describe_format(self) -> dict[str, Any]:
        """Return the `format` entry of `summary.json`, which `get_prediction_values` takes."""
        decimal = self.decimal or number_format.detect_decimal(self.cells)
        return {"delimiter": self.delimiter, "decimal": decimal, "value_labels": self.value_labels}

    def get_training_values(self, names: Collection[str], numeric: Collection[str]) -> pd.DataFrame:
        """Return the table with the number format of the columns `names` resolved.

        A labelled variable holds its codes if it is in `numeric` or is not categorical.
        """
        values = number_format.resolve_number_format(
            self.cells, names, decimal=self.decimal, assume_point=self.delimiter in (",", None)
        )
        for name, labels in self.value_labels.items():
            if name in numeric or not isinstance(values[name].dtype, pd.CategoricalDtype):
                values[name] = stata.restore_codes(values[name], labels)
        return values

    def get_prediction_values(
        self, encoder: TableEncoder, dose: str | None, training_format: Mapping[str, Any]
    ) -> pd.DataFrame:
        """Return the table with the columns of `encoder`, and `dose`, represented as in training.

        If the cells do not determine the decimal mark, it is that of `training_format`, unless the
        delimiter suggests that another program wrote this file.
        """
        notations = {c.name: c.notation for c in encoder.columns if isinstance(c, NumericColumn)}
        numeric = [*notations, dose]
        decimal = training_format.get("decimal") or number_format.infer_decimal(notations.values())
        conventional_decimal = CONVENTIONAL_DECIMAL_BY_DELIMITER.get(self.delimiter or "")
        if "delimiter" in training_format:
            is_same_format = training_format["delimiter"] == self.delimiter
        else:
            is_same_format = conventional_decimal is None
        default = decimal if is_same_format or decimal == conventional_decimal else None
        assume_point = self.delimiter in (",", None) and decimal != ","
        values = number_format.resolve_number_format(
            self.cells, numeric, decimal=self.decimal, default=default, assume_point=assume_point
        )
        value_labels = {**training_format.get("value_labels", {}), **self.value_labels}
        for name, labels in value_labels.items():
            if name in values and name in numeric:
                values[name] = stata.restore_codes(values[name], labels)
            elif name in values and any(column.name == name for column in encoder.columns):
                values[name] = stata.apply_labels(values[name], labels)
        return values

    def get_arms(self, values: pd.DataFrame, name: str) -> pd.Series:
        """Return the column `name` of `values`, with value labels in place of any codes."""
        labels = self.value_labels.get(name)
        return stata.apply_labels(self.cells[name], labels) if labels else values[name]

    def get_outcome(self, values: pd.DataFrame, name: str, positive_label: str | None) -> pd.Series:
        """Return the column `name` of `values` as a numeric outcome.

        Value labels replace the codes only if they identify the event: with `positive_label`, or
        if they are yes and no.
        """
        column = values[name]
        if labels := self.value_labels.get(name):
            labelled_column = stata.apply_labels(column, labels)
            text = to_labels(labelled_column)
            if positive_label is not None:
                column = labelled_column
            elif text.dropna().str.fullmatch(f"{CODE_PREFIX}(?:yes|no)").all():
                column = text.str.replace(CODE_PREFIX, "", n=1, regex=True)
        event = None if positive_label is None else self.resolve_label(name, positive_label)
        return pd.Series(parse_outcome(column, f"The outcome {name!r}", event), name=name)

    def resolve_label(self, name: str, value: str) -> str:
        """Return the label of `value`, which is a label or a code of the column `name`."""
        labels = self.value_labels.get(name)
        return stata.apply_labels(pd.Series([value]), labels).iloc[0] if labels else value

    def resolve_control(self, name: str, control: str | None, is_usable: pd.Series) -> str | None:
        """Return the label of `control` in the treatment column `name`.

        For a labelled variable, the default is the lowest code among the usable rows' arms whose
        label matches `CONTROL_LABEL`, or among all their arms if none does.
        """
        if control is not None:
            return self.resolve_label(name, control)
        if name not in self.value_labels or not is_usable.any():
            return None
        arms: set[str] = set(self.get_arms(self.cells, name)[is_usable])
        codes = {label: code for code, label in self.value_labels[name].items()}
        candidates = set(filter(CONTROL_LABEL.match, arms)) or arms
        return min((float(codes.get(arm, arm)), arm) for arm in candidates)[1]

    def parse_arm_values(self, name: str, option: str, texts: list[str] | None) -> dict[Any, str]:
        """Return the values of a repeatable `option` by the label of their arm.

        Each of `texts` is `ARM=VALUE`, with a label or a code of the treatment column `name`. A
        single `VALUE` with no arm gets the key None.
        """
        values = {}
        for arm, separator, value in (text.rpartition("=") for text in texts or []):
            values[self.resolve_label(name, arm) if separator else None] = value
        if len(values) < len(texts or []) or (None in values and len(values) > 1):
            raise InputError(f"{option} is {texts}. Pass it once, or once per arm as ARM=VALUE.")
        return values
