"""Heterogeneity of the effects, by subgroup and by column."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cmde_jax.causal.averages import Averages
from cmde_jax.causal.study import Study
from cmde_jax.errors import InputError, validate_alpha
from cmde_jax.evaluation.frames import build_design_matrix, concat_by_arm, decode_covariates
from cmde_jax.evaluation.protocol import FittedEstimator
from cmde_jax.evaluation.statistics import compute_effects, estimate_slopes, subtract_control
from cmde_jax.preprocessing.containers import to_series
from cmde_jax.preprocessing.parsing import format_label, parse_column, to_labels
from cmde_jax.preprocessing.table.encoder import OTHER_LEVELS

MAX_SUBGROUP_COUNT = 60  # `subgroups` rejects a `by` that defines more.
MAX_DISTINCT_COUNT = 6  # A numeric column with more distinct values is split at its quartiles.
CURVE_POINT_COUNT = 13  # An effect curve has at most this many values of its column.
CURVE_ROW_COUNT = 48  # Each point of an effect curve is a mean over this many sampled rows.


def subgroups(
    estimator: FittedEstimator, by: Any, alpha: float = 0.05, *, population: bool = True
) -> pd.DataFrame:
    """Estimate the doubly robust average effect in each subgroup of the training rows.

    Args:
        estimator: A fitted `CMDE`.
        by: The name of a column of `X` or `W`, or a value for each training row. Numbers with more
            than six distinct values are split at their quartiles.
        alpha: All intervals, over subgroups and arms, cover simultaneously with probability
            `1 - alpha` (Šidák's correction).
        population: Whether the intervals are for each subgroup of the population, or for its rows
            in this sample.

    Returns:
        One row per `treatment` and `subgroup`, with its number of `rows`, its `ate`, and the
        bounds `lower` and `upper`.
    """
    study = estimator.model_.study
    values = _select_columns(decode_covariates(study, True), by)[by] if isinstance(by, str) else by
    groups = _assign_subgroups(to_series(values, "by"))
    if len(groups) != len(study.t) or len(groups.categories) > MAX_SUBGROUP_COUNT:
        raise InputError(
            f"by has {len(groups):,} rows and {len(groups.categories):,} subgroups. It must assign "
            f"each of the {len(study.t):,} training rows to one of at most {MAX_SUBGROUP_COUNT}."
        )
    validate_alpha(alpha)
    rows: dict[int, list[tuple[Any, ...]]] = {arm: [] for arm in range(1, len(study.arms.labels))}
    corrected_alpha = 1 - (1 - alpha) ** (1 / (len(groups.categories) * len(rows)))
    for group in groups.categories:
        mask = groups == group
        averages = Averages.from_training_weights(estimator.model_, study.sampling.weights * mask)
        for arm in rows:
            effect = averages.estimate_effect(0, arm, corrected_alpha, population)
            rows[arm].append((group, mask.sum(), *map(float, effect)))
    names = ["subgroup", "rows", "ate", "lower", "upper"]
    return concat_by_arm(study, lambda arm: pd.DataFrame(rows[arm], columns=names))


def projection(
    estimator: FittedEstimator, columns: Sequence[str] | None = None, alpha: float = 0.05
) -> pd.DataFrame:
    """Estimate the best linear projection of the effect on some columns.

    It regresses doubly robust scores, so it is not shrunk, and is valid for a nonlinear effect too.

    Args:
        estimator: A fitted `CMDE`.
        columns: Names of columns of `X` or `W`. The default is all of `X`.
        alpha: Each interval covers with probability `1 - alpha`.

    Returns:
        One row per `treatment` and `term`. Its `slope` is the change in the effect per unit of the
        term, with the other terms held fixed, and has the bounds `lower` and `upper`.
    """
    study = estimator.model_.study
    table = decode_covariates(study, confounders=columns is not None)
    terms = build_design_matrix(table if columns is None else _select_columns(table, columns))
    if terms.shape[1] > len(terms) / 3:
        raise InputError(
            f"{terms.shape[1]:,} terms are too many for {len(terms):,} rows. Pass fewer columns."
        )
    scores = subtract_control(estimator.model_.training_scores.values)

    def build_frame(arm: int) -> pd.DataFrame:
        slopes = estimate_slopes(scores[:, arm], terms.to_numpy(), study.sampling)
        return pd.DataFrame({"term": terms.columns, **slopes.to_frame(alpha, "slope")})

    return concat_by_arm(study, build_frame)


def importance(estimator: FittedEstimator) -> pd.DataFrame:
    """Compute the permutation importance of each column of `X` for the predicted effects.

    It describes the model, and is not a hypothesis test.

    Args:
        estimator: A fitted `CMDE`.

    Returns:
        One row per `treatment` and `column`, by decreasing `spread`: the standard deviation of the
        effects that is due to the column, in the outcome's unit, including interactions.
    """
    model, study = estimator.model_, estimator.model_.study
    slices = study.encoder.get_column_slices()
    if estimator.modalities_:
        name = " and ".join(estimator.modalities_)
        slices[name] = study.units.get_slice(("components", "blocks"))
    units = _sample_units(study, int(np.clip(2000 // (len(slices) + 1), 32, 128)))
    permuted = np.tile(units, (1 + len(slices), 1, 1))  # The first copy is the reference.
    for rows, column_slice in zip(permuted[1:], slices.values(), strict=True):
        rows[:, column_slice] = np.roll(units[:, column_slice], 1, axis=0)
    inputs = study.units.replace(matrix=np.concatenate(permuted))
    prediction = replace(model, posterior=model.approximate_posterior).predict(inputs)
    effects = compute_effects(prediction).reshape(len(permuted), len(units), -1)
    spreads = np.sqrt(np.mean((effects[1:] - effects[:1]) ** 2, axis=1) / 2)

    def build_frame(arm: int) -> pd.DataFrame:
        frame = pd.DataFrame({"column": list(slices), "spread": spreads[:, arm]})
        return frame.sort_values("spread", ascending=False)

    return concat_by_arm(study, build_frame)


def effect_curve(estimator: FittedEstimator, column: str, alpha: float = 0.05) -> pd.DataFrame:
    """Compute the partial dependence of the predicted effect on one column.

    Args:
        estimator: A fitted `CMDE`.
        column: The name of a column of `X`.
        alpha: The interval of each row's effect covers with probability `1 - alpha`.

    Returns:
        One row per `treatment` and `value` of the column, with the mean `effect` if every row had
        that value and its own other columns. `lower` and `upper` are the means of the rows' bounds,
        so they show the uncertainty of a typical row's effect.
    """
    study = estimator.model_.study
    values = _select_columns(decode_covariates(study), column)[column].dropna()
    if values.dtype == "category":
        values = values[values != OTHER_LEVELS]  # The pooled rare levels have no common effect.
        values = values[values.isin(values.value_counts().index[:CURVE_POINT_COUNT])]
    elif values.nunique() > CURVE_POINT_COUNT:
        ranks = np.linspace(0.02, 0.98, CURVE_POINT_COUNT) * len(values)
        values = values.sort_values().iloc[ranks.astype(int)]
    values = values.drop_duplicates().sort_values()
    column_slice = study.encoder.get_column_slices()[column]
    units = np.tile(_sample_units(study, CURVE_ROW_COUNT), (len(values), 1, 1))
    units[:, :, column_slice] = study.units.matrix[values.index, None, column_slice]
    prediction = estimator.model_.predict(study.units.replace(matrix=np.concatenate(units)))

    def build_frame(arm: int) -> pd.DataFrame:
        estimate = prediction.estimate_effect(0, arm, alpha)
        effect, lower, upper = np.reshape(estimate, (3, len(values), -1)).mean(axis=2)
        columns = {"value": values.to_numpy(), "effect": effect, "lower": lower, "upper": upper}
        return pd.DataFrame(columns)

    return concat_by_arm(study, build_frame)


def _sample_units(study: Study, row_count: int) -> np.ndarray:
    """Draw `row_count` rows of `study.units` by weight, independently of the order of the rows."""
    weights = study.sampling.weights[study.row_order]
    indices = np.random.default_rng(0).choice(study.row_order, row_count, p=weights / weights.sum())
    return study.units.matrix[indices]


def _select_columns(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return the columns of `table` with the name or names in `names`."""
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in table]:
        raise InputError(f"The model has no column {unknown[0]!r}. Use one of: {', '.join(table)}.")
    return table[names]


def _assign_subgroups(column: pd.Series) -> pd.Categorical:
    """Return each row's subgroup as text, in natural order. Missing values form a subgroup."""
    numbers, non_numeric, _ = parse_column(column)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(non_numeric) or column.dtype == "category":
        groups = pd.Categorical(to_labels(column))
    elif len(distinct) <= MAX_DISTINCT_COUNT:
        groups = pd.Categorical(numbers, distinct).rename_categories(format_label)
    else:
        quartiles = np.nanquantile(numbers, [0.25, 0.5, 0.75], method="lower")
        edges = np.unique(np.minimum(quartiles, distinct[-2]))  # The last bin must not be empty.
        texts = [np.format_float_positional(edge, 7, fractional=False, trim="-") for edge in edges]
        inner_names = [f"over {low}, up to {high}" for low, high in itertools.pairwise(texts)]
        names = [f"up to {texts[0]}", *inner_names, f"over {texts[-1]}"]
        groups = pd.cut(numbers, [-np.inf, *edges, np.inf], labels=names, ordered=False)
        groups = groups.reorder_categories(list(dict.fromkeys(names)))
    groups = groups.set_categories(list(dict.fromkeys([*groups.categories, "(missing)"])))
    return groups.fillna("(missing)").remove_unused_categories()
