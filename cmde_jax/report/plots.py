"""A figure for each result of `cmde_jax.evaluation`, with a panel for each treated arm."""

import math
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cmde_jax.evaluation.frames import concat_by_arm
from cmde_jax.evaluation.protocol import FittedEstimator

FIGURE_WIDTH = 8.0  # In inches, as are the heights of panels.
MAX_PANELS_PER_ROW = 3  # Further arms continue in the next row of the grid.
MAX_BAR_COUNT = 12  # `plot_importance` and `plot_balance` show at most this many columns.

DrawPanel = Callable[[Axes, pd.DataFrame], object]


def plot_effects(estimator: FittedEstimator, X: Any = None, alpha: float = 0.05) -> Figure:
    """Plot the effects in ascending order, with the mean interval in each percentile.

    Args:
        estimator: A fitted `CMDE`.
        X: The rows to plot, or None for the training rows.
        alpha: Each row's interval covers with probability `1 - alpha`.

    Returns:
        A figure with a panel for each treated arm.
    """
    effects = estimator.effects(X, alpha).to_numpy()
    fractions = (np.arange(len(effects)) + 0.5) / len(effects)

    def build_frame(arm: int) -> pd.DataFrame:
        rows = pd.DataFrame(effects[:, 3 * arm - 3 : 3 * arm], columns=["effect", "lower", "upper"])
        return rows.sort_values("effect").assign(share=fractions).groupby(fractions // 0.01).mean()

    frame = concat_by_arm(estimator.model_.study, build_frame)
    return _plot_bands(frame, "share", "effect", "rows, from the lowest effect", "effect")


def plot_curve(curve: pd.DataFrame, column: str = "") -> Figure:
    """Plot an effect curve as a band, or as intervals if the column is categorical or binary.

    Args:
        curve: The result of `evaluation.effect_curve`.
        column: The axis label for the column's values.

    Returns:
        A figure with a panel for each treated arm.
    """
    if pd.api.types.is_numeric_dtype(curve.value) and curve.value.nunique() > 2:
        return _plot_bands(curve, "value", "effect", column, "effect", height=2.6)
    labels = curve.value.map(lambda value: value if isinstance(value, str) else f"{value:g}")
    return _plot_intervals(curve.assign(value=labels), "effect", "value", "effect", column)


def plot_subgroups(subgroups: pd.DataFrame, column: str = "") -> Figure:
    """Plot the average effect in each subgroup, with its interval.

    Args:
        subgroups: The result of `evaluation.subgroups`.
        column: The axis label for the subgroups.

    Returns:
        A figure with a panel for each treated arm.
    """
    return _plot_intervals(subgroups, "ate", "subgroup", "average effect", column)


def plot_policy_values(values: pd.DataFrame) -> Figure:
    """Plot each policy's gain over treating none, with its interval.

    Args:
        values: The result of `evaluation.policy_values`.

    Returns:
        A figure with one panel.
    """
    return _plot_intervals(values.assign(treatment=0), "gain", "policy", "gain over treating none")


def plot_importance(importance: pd.DataFrame) -> Figure:
    """Plot the 12 columns with the largest importance.

    Args:
        importance: The result of `evaluation.importance`.

    Returns:
        A figure with a panel for each treated arm.
    """

    def draw_panel(axes: Axes, rows: pd.DataFrame) -> None:
        axes.barh(_set_category_ticks(axes, rows.column), rows.spread)

    return _plot_top_columns(importance, "spread", draw_panel, "spread of effects")


def plot_calibration(calibration: pd.DataFrame) -> Figure:
    """Plot observed against predicted effects. Calibrated predictions lie on the dotted line.

    Args:
        calibration: The result of `evaluation.calibration`.

    Returns:
        A figure with a panel for each treated arm.
    """

    def draw_panel(axes: Axes, rows: pd.DataFrame) -> None:
        axes.vlines(rows.predicted, rows.lower, rows.upper)
        axes.plot(rows.predicted, rows.observed, "o")
        axes.plot(rows.predicted, rows.predicted, ":", color="black")

    return _plot_by_arm(calibration, draw_panel, "predicted effect", "observed effect", height=3)


def plot_uplift(curve: pd.DataFrame) -> Figure:
    """Plot the uplift curve, with its pointwise intervals.

    Args:
        curve: The result of `evaluation.uplift_curve`.

    Returns:
        A figure with a panel for each treated arm.
    """
    return _plot_bands(curve, "share", "gain", "top share of rows", "effect above the average")


def plot_overlap(overlap: pd.DataFrame) -> Figure:
    """Plot histograms of each arm's propensity, for the rows that received it and for the rest.

    Args:
        overlap: The result of `evaluation.overlap`.

    Returns:
        A figure with a panel for each treated arm.
    """

    def draw_panel(axes: Axes, rows: pd.DataFrame) -> None:
        bins = np.linspace(0, min(1.05 * rows.value.max() + 0.05, 1), 31).tolist()
        for is_treated, values in rows.value.groupby(rows.arm.map(str) == rows.treatment):
            label = "received it" if is_treated else "did not"
            weights = np.full(len(values), 1 / len(values))
            axes.hist(values, bins, weights=weights, alpha=0.6, label=label)
        axes.legend(frameon=False)

    frame = overlap.melt("arm", overlap.columns[2:-1])
    frame["treatment"] = frame.variable.str.removeprefix("propensity_")
    return _plot_by_arm(frame, draw_panel, "propensity", "share of the rows", height=2.6)


def plot_balance(balance: pd.DataFrame) -> Figure:
    """Plot the standardised differences of the 12 columns that differ most before weighting.

    Args:
        balance: The result of `evaluation.balance`.

    Returns:
        A figure with a panel for each treated arm.
    """

    def draw_panel(axes: Axes, rows: pd.DataFrame) -> None:
        ticks = _set_category_ticks(axes, rows.column)
        axes.axvspan(-0.1, 0.1, color="0.92")
        axes.plot(rows.before, ticks, "o", color="C1", fillstyle="none", label="as observed")
        axes.plot(rows.after, ticks, ".", color="C0", label="weighted")

    figure = _plot_top_columns(balance, "before", draw_panel, "standardised difference")
    figure.legend(handles=figure.axes[-1].lines, loc="outside upper center", ncols=2, frameon=False)
    return figure


def escape_label(text: object, width: int = 60) -> str:
    r"""Wrap `text` to two lines of `width` characters, and escape Matplotlib's math delimiter.

    >>> print(escape_label("cost in $"))
    cost in \$
    """
    lines = textwrap.wrap(str(text), width, max_lines=2, placeholder="…")
    return "\n".join(lines).replace("$", r"\$")


def _plot_by_arm(
    frame: pd.DataFrame, draw_panel: DrawPanel, xlabel: str, ylabel: str, height: float
) -> Figure:
    """Call `draw_panel` with the rows of each `treatment`, on a grid of panels that share axes."""
    groups = frame.groupby("treatment", sort=False)
    has_titles = len(groups) > 1
    column_count = min(len(groups), MAX_PANELS_PER_ROW)
    row_count = math.ceil(len(groups) / column_count)
    figure = Figure((FIGURE_WIDTH, (height + 0.3 * has_titles) * row_count), layout="constrained")
    grid = figure.subplots(row_count, column_count, sharex=True, sharey=True, squeeze=False).ravel()
    for axes in grid[len(groups) :]:
        axes.remove()
    for index, (axes, (arm, rows)) in enumerate(zip(grid, groups, strict=False)):
        axes.set_xlabel(escape_label(xlabel))
        axes.set_ylabel(escape_label(ylabel, 30) if index % column_count == 0 else "")
        axes.set_title(escape_label(arm, 24) if has_titles else "", fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params(nbins=10 - 2 * column_count)
        draw_panel(axes, rows)
    return figure


def _plot_bands(
    frame: pd.DataFrame, x: str, y: str, xlabel: str, ylabel: str, height: float = 3
) -> Figure:
    """Plot the column `y` against the column `x`, with a band from `lower` to `upper`."""

    def draw_panel(axes: Axes, rows: pd.DataFrame) -> None:
        axes.fill_between(rows[x], rows.lower, rows.upper, alpha=0.25, lw=0)
        axes.plot(rows[x], rows[y])
        axes.axhline(0, color="grey", lw=0.8)
        if x == "share":
            axes.xaxis.set_major_formatter(PercentFormatter(1))

    return _plot_by_arm(frame, draw_panel, xlabel, ylabel, height)


def _plot_intervals(frame: pd.DataFrame, x: str, y: str, xlabel: str, ylabel: str = "") -> Figure:
    """Plot the column `x`, from `lower` to `upper`, for each category in the column `y`."""

    def draw_panel(axes: Axes, rows: pd.DataFrame) -> None:
        ticks = _set_category_ticks(axes, rows[y])
        axes.axvline(0, color="grey", lw=0.8)
        axes.hlines(ticks, rows.lower, rows.upper)
        axes.plot(rows[x], ticks, "o")

    return _plot_by_arm(frame, draw_panel, xlabel, ylabel, height=1 + 0.32 * frame[y].nunique())


def _plot_top_columns(frame: pd.DataFrame, key: str, draw_panel: DrawPanel, xlabel: str) -> Figure:
    """Plot the `column`s with the largest absolute `key`, in the same order for every arm."""
    order = frame[key].abs().groupby(frame.column).max().nlargest(MAX_BAR_COUNT).index
    rows = frame.set_index("column").loc[order].reset_index()
    return _plot_by_arm(rows, draw_panel, xlabel, "", height=1 + 0.32 * len(order))


def _set_category_ticks(axes: Axes, labels: pd.Series) -> np.ndarray:
    """Put `labels` on the vertical axis from the top down, and return their coordinates."""
    axes.set_yticks(np.arange(len(labels)), [escape_label(label, 32) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    return axes.get_yticks()
