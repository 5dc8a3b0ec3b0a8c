"""The input and the output of `arms.fit_model` and `structured.fit_model`."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cmde_jax.cli.inputs import InputFile
from cmde_jax.cli.results import Writer
from cmde_jax.errors import InputError
from cmde_jax.estimators import CMDE, SIN
from cmde_jax.preprocessing.arguments import read_weights
from cmde_jax.preprocessing.arms import get_arm_labels
from cmde_jax.preprocessing.column_types import is_categorical
from cmde_jax.preprocessing.parsing import parse_column, to_numbers
from cmde_jax.preprocessing.table.exclusion import is_identifier
from cmde_jax.preprocessing.treatments.reading import DOSE

# A column with one of these roles is a covariate too if `--covariates` lists it.
SHAREABLE_ROLES = ("weight", "cluster", "propensity")


class ColumnRoles:
    """The names of the columns that the options of `cmde fit` select, as `file` spells them.

    Attributes:
        treatment: The treatment column.
        outcome: The outcome column.
        covariates: The columns of `X`, without the image column.
        images: The column of image paths, as a list of at most one name.
        confounders: The columns of `W`.
        weights: The column of sampling weights, as a list of at most one name.
        groups: The column of clusters, as a list of at most one name.
        propensity: A column name or a probability for each arm. The only key is None if the user
            named no arm.
    """

    def __init__(self, arguments: Namespace, file: InputFile) -> None:
        self.treatment = file.find_column(arguments.treatment)
        self.outcome = file.find_column(arguments.outcome)
        self.confounders = file.find_columns(arguments.confounders or "")
        self.images, self.weights, self.groups = (
            [] if name is None else [file.find_column(name)]
            for name in (arguments.image_column, arguments.weights, arguments.groups)
        )
        texts = file.parse_arm_values(self.treatment, "--propensity", arguments.propensity)
        self.propensity = {arm: _parse_column_or_number(file, text) for arm, text in texts.items()}
        names_by_role = {
            "treatment": [self.treatment],
            "outcome": [self.outcome],
            "image": self.images,
            "confounder": self.confounders,
            "weight": self.weights,
            "cluster": self.groups,
            "propensity": [name for name in self.propensity.values() if isinstance(name, str)],
        }
        self.covariates = _select_covariates(file, arguments.covariates, names_by_role)


class TrainingData:
    """Every row of an input file, and the subset that the estimator is fitted to.

    Attributes:
        file: The input file.
        roles: The columns in use.
        table: The values of `file`, with its number format and value labels resolved.
        outcomes: The outcome of each row as a number, or NaN.
        weights: The sampling weight of each row.
        is_usable: Whether each row has an outcome, a treatment and a positive weight.
        row_counts: The entries of `summary.json` that count rows.
    """

    def __init__(self, arguments: Namespace, file: InputFile) -> None:
        roles = ColumnRoles(arguments, file)
        is_dose = arguments.treatment_kind == DOSE
        numeric = [roles.outcome, *roles.weights, *([roles.treatment] if is_dose else [])]
        numeric += [name for name in roles.propensity.values() if isinstance(name, str)]
        names = [*roles.covariates, *roles.confounders, roles.treatment, *numeric]
        table = file.get_training_values(names, numeric)
        if not is_dose:
            table[roles.treatment] = file.get_arms(table, roles.treatment)
        self.file, self.roles, self.table = file, roles, table
        self.outcomes = file.get_outcome(table, roles.outcome, arguments.positive_label)
        lacks_treatment = get_arm_labels(table[roles.treatment]).isna()
        self.weights = read_weights(table[roles.weights]) if roles.weights else np.ones(len(table))
        self.is_usable = ~(self.outcomes.isna() | lacks_treatment | (self.weights == 0))
        _validate_excluded_rows(table[roles.covariates], self.is_usable)
        self.row_counts = {
            "rows": len(table),
            "rows_fitted": int(self.is_usable.sum()),
            "rows_without_outcome": int(self.outcomes.isna().sum()),
            "rows_without_treatment": int(lacks_treatment.sum()),
            "rows_of_no_weight": int(np.sum(self.weights == 0)),
        }


class FitResult(NamedTuple):
    """A fitted estimator, and the results that depend on the kind of treatment.

    Attributes:
        estimator: The fitted estimator.
        effects: The columns that `effects.csv` appends to the input.
        contrasts: The average effects, as `summary.json` lists them.
        confounders: The columns of `W` in use.
        writers: The function that writes each additional file, by file name.
        write_report: The function that writes the report, or None to write none.
    """

    estimator: CMDE | SIN
    effects: pd.DataFrame
    contrasts: list[dict[str, Any]]
    confounders: tuple[str, ...] = ()
    writers: Mapping[str, Writer] = {}
    write_report: Writer | None = None


def _parse_column_or_number(file: InputFile, text: str) -> str | float:
    """Return `text` as a number, unless it is not one or `file` has a column of that name."""
    number = parse_column(pd.Series([text])).numbers.item()
    return file.find_column(text) if text in file.cells or np.isnan(number) else number


def _select_covariates(
    file: InputFile, text: str | None, names_by_role: dict[str, list[str]]
) -> list[str]:
    """Return the columns listed in `text` or, if it is None, every column without a role.

    Raises:
        InputError: If a column has two roles.
    """
    roles: dict[str, str] = {}
    for role, names in names_by_role.items():
        for name in names:
            if (other := roles.setdefault(name, role)) != role:
                raise InputError(f"{name!r} is both the {other} and the {role}. Name two columns.")
    if text is None:
        return [name for name in file.cells if name not in roles]
    for name in (names := file.find_columns(text)):
        if name in roles and roles[name] not in SHAREABLE_ROLES:
            raise InputError(f"{name!r} is the {roles[name]}. Remove it from --covariates.")
    return names


def _validate_excluded_rows(covariates: pd.DataFrame, is_usable: pd.Series) -> None:
    """Raise `InputError` if a numeric covariate has text in a row that is excluded from the fit.

    Those rows get effects too, so the error would otherwise be raised only after the slow fit.
    """
    if is_usable.any() and not is_usable.all():
        for name, column in covariates[is_usable].items():
            if not is_categorical(column) and not is_identifier(column, name):
                to_numbers(covariates[name], f"Column {name!r}")
