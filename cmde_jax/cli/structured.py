"""Fitting and prediction for doses and molecules, using `SIN`."""

import functools
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from cmde_jax.causal.structured_estimands import CURVE_POINT_COUNT
from cmde_jax.cli.inputs import InputFile
from cmde_jax.cli.results import CURVE_PLOT, CURVE_TABLE, Writer
from cmde_jax.cli.training import FitResult, TrainingData
from cmde_jax.errors import InputError
from cmde_jax.estimators import SIN
from cmde_jax.io.tables.files import write_table
from cmde_jax.preprocessing.arms import get_arm_labels
from cmde_jax.preprocessing.parsing import parse_column, to_numbers
from cmde_jax.preprocessing.treatments.reading import DOSE, MOLECULE, read_treatments

# The options that only `CMDE` supports.
DESIGN_OPTIONS = ("confounders", "weights", "groups", "propensity")
GOAL_OPTIONS = ("worth", "cost", "budget")


class TreatmentColumn:
    """The column `cells`, validated as treatments of `kind`: doses or SMILES strings.

    Attributes:
        values: The treatment of each row, with `control` in place of a missing one.
        is_missing: Whether the treatment of each row is missing.
        control: The treatment that effects are measured against. The default is the lowest dose,
            or the most frequent molecule, among `rows`.
    """

    def __init__(self, cells: pd.Series, kind: str, control: Any, rows: Any = slice(None)) -> None:
        if kind not in (DOSE, MOLECULE):
            raise InputError(f"A file cannot hold {kind} treatments. Use this model from Python.")
        label = f"Column {cells.name!r}"
        values = pd.Series(to_numbers(cells, label)) if kind == DOSE else get_arm_labels(cells)
        if values[rows].isna().all():
            raise InputError(f"{label} has no treatment in any usable row. Check --treatment.")
        if control is None:
            control = values[rows].min() if kind == DOSE else values[rows].mode()[0]
        else:
            if kind == DOSE:
                notation = parse_column(cells).notation
                control = to_numbers(pd.Series([control]), "--control", notation).item()
            read_treatments(control, kind, "--control")
        self.control = control
        self.values = values.fillna(control)
        self.is_missing = values.isna().to_numpy()
        # Validate the whole column, so that an error gives the row number in the file.
        read_treatments(self.values, kind, f"column {cells.name!r}")

    def estimate_effects(self, estimator: SIN, table: pd.DataFrame) -> pd.DataFrame:
        """Return the effect of each row's treatment against the control, or NaN if it has none."""
        effects = estimator.effects(table, T0=self.control, T1=self.values)
        effects.loc[self.is_missing] = np.nan
        return effects


def fit_model(arguments: Namespace, data: TrainingData) -> FitResult:
    """Fit `SIN` to the usable rows of `data`, and estimate the effects of all its rows."""
    kind = arguments.treatment_kind
    for name in ("image_column", *DESIGN_OPTIONS, *GOAL_OPTIONS):
        if getattr(arguments, name) not in (None, ""):
            option = "--" + name.replace("_", "-")
            raise InputError(f"{option} needs --treatment-kind arms, not {kind}. Omit {option}.")
    roles, table, is_usable = data.roles, data.table, data.is_usable
    column = TreatmentColumn(table[roles.treatment], kind, arguments.control, is_usable)
    T0, T1 = column.control, column.values[is_usable]
    estimator = SIN(arguments.seed, arguments.engine)
    estimator.fit(data.outcomes[is_usable], T1, X=table[roles.covariates][is_usable])
    effects = column.estimate_effects(estimator, table)
    ate = estimator.ate(T0=T0, T1=T1)
    lower, upper = estimator.ate_interval(T0=T0, T1=T1)
    contrast = {"treatment": "as given", "control": T0, "ate": ate, "lower": lower, "upper": upper}
    writers: dict[str, Writer] = {}
    if estimator.kind_ == DOSE:
        from cmde_jax.report.dose import plot_dose_response  # Matplotlib is slow to import.

        grid = np.linspace(T1.min(), T1.max(), CURVE_POINT_COUNT)
        curve = estimator.dose_response(doses=[T0, *grid[grid != T0]])
        writers[CURVE_TABLE] = functools.partial(write_table, curve.sort_values("dose"))
        writers[CURVE_PLOT] = plot_dose_response(curve, roles.treatment, roles.outcome).savefig
    return FitResult(estimator, effects, [contrast], writers=writers)


def predict_effects(
    estimator: SIN, file: InputFile, training_format: dict, treatment: str, control: Any
) -> pd.DataFrame:
    """Return the effect of the column `treatment` against `control`, for each row of `file`."""
    dose = treatment if estimator.kind_ == DOSE else None
    table = file.get_prediction_values(estimator.model_.study.encoder, dose, training_format)
    column = TreatmentColumn(table[treatment], estimator.kind_, control)
    return column.estimate_effects(estimator, table)
