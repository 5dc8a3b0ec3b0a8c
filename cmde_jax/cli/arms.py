"""Fitting and prediction for a treatment with arms, using `CMDE`."""

import functools
from argparse import Namespace
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

from cmde_jax.cli.inputs import InputFile
from cmde_jax.cli.training import FitResult, TrainingData
from cmde_jax.errors import InputError
from cmde_jax.estimators import CMDE
from cmde_jax.evaluation import Goal, policy
from cmde_jax.preprocessing.arms import read_arms
from cmde_jax.preprocessing.modalities.images import read_images
from cmde_jax.preprocessing.modalities.reading import TABLE
from cmde_jax.preprocessing.parsing import to_numbers


def fit_model(arguments: Namespace, data: TrainingData) -> FitResult:
    """Fit `CMDE` to the usable rows of `data`, and estimate the effects of all its rows.

    If `arguments` describe a goal, the effects have the additional column `best_arm`.
    """
    goal = _parse_goal(arguments, data)
    roles, table, is_usable = data.roles, data.table, data.is_usable
    images = {name: _read_image_column(data.file, table, name) for name in roles.images}
    treatments = table[roles.treatment][is_usable]
    control = data.file.resolve_control(roles.treatment, arguments.control, is_usable)
    if goal is not None and is_usable.any():
        goal.prices(read_arms(treatments, control)[0])  # Validate the costs before the slow fit.

    X = _build_covariates(table[roles.covariates], images, is_usable)
    estimator = CMDE(arguments.seed, arguments.engine, control)
    estimator.fit(data.outcomes[is_usable], treatments, X=X, **_build_design_arguments(data))

    # `X=None` selects the training rows, whose posterior the estimator has stored.
    X = None if is_usable.all() and roles.covariates else _build_covariates(table, images)
    effects = estimator.effects(X)
    if goal is not None:
        effects["best_arm"] = policy(estimator, X, goal, sample_weight=data.weights).arm.to_numpy()
    contrasts = estimator.summary().to_dict("records")
    write_report = None if arguments.no_report else functools.partial(estimator.report, goal=goal)
    return FitResult(estimator, effects, contrasts, estimator.confounders_, {}, write_report)


def predict_effects(estimator: CMDE, file: InputFile, training_format: dict) -> pd.DataFrame:
    """Return the effect of each treated arm against the control, for each row of `file`."""
    table = file.get_prediction_values(estimator.model_.study.encoder, None, training_format)
    images = {name: _read_image_column(file, table, name) for name in estimator.modalities_}
    return estimator.effects(_build_covariates(table, images))


def _parse_goal(arguments: Namespace, data: TrainingData) -> Goal | None:
    """Return the goal that `--worth`, `--cost` and `--budget` describe, or None without them."""
    worth, budget = arguments.worth, arguments.budget
    if worth is None and arguments.cost is None and budget is None:
        return None
    texts = data.file.parse_arm_values(data.roles.treatment, "--cost", arguments.cost)
    costs: Any = dict(zip(texts, to_numbers(pd.Series(texts.values()), "--cost"), strict=True))
    return Goal(1.0 if worth is None else worth, costs.get(None, costs or None), budget)


def _build_design_arguments(data: TrainingData) -> dict[str, Any]:
    """Return the keyword arguments of `CMDE.fit` that describe the study design."""
    roles, rows = data.roles, data.table[data.is_usable]
    columns = {"W": roles.confounders, "sample_weight": roles.weights, "groups": roles.groups}
    design = {parameter: rows[names] for parameter, names in columns.items() if names}
    by_arm = {arm: rows[p] if isinstance(p, str) else p for arm, p in roles.propensity.items()}
    return design | {"propensity": by_arm.get(None, by_arm or None)}


def _build_covariates(table: pd.DataFrame, images: dict, rows: Any = slice(None)) -> Any:
    """Return the `X` of `rows`: a table, or a dictionary of modalities if there are `images`."""
    modalities = {name: values[rows] for name, values in ({TABLE: table} | images).items()}
    return modalities if images else modalities[TABLE]


def _read_image_column(file: InputFile, table: pd.DataFrame, name: str) -> np.ndarray:
    """Return the resized images whose paths, relative to `file`, are in the column `name`."""
    if name == TABLE:
        raise InputError(f"--image-column cannot be {TABLE!r}, a reserved name. Rename the column.")
    cells = table[file.find_column(name)].astype("string").fillna("").str.strip()
    paths = [cell and file.path.parent / PureWindowsPath(cell).as_posix() for cell in cells]
    images, levels = read_images(paths, f"column {name!r}")
    return images * levels.white if levels.white else images  # Real-valued files keep their unit.
