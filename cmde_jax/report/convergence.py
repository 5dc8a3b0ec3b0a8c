"""Plots of the tables of `cmde_jax.convergence`."""

import itertools

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase


def plot_convergence(before: pd.DataFrame, after: pd.DataFrame) -> Figure:
    """Return a figure with `plot_before` of `before` above `plot_after` of `after`."""
    figure = Figure(figsize=(13, 7), layout="constrained")
    grid = figure.add_gridspec(2)
    plot_before(figure.add_subfigure(grid[0]), before)
    plot_after(figure.add_subfigure(grid[1]), after, "After training, against the exact effect")
    return figure


def plot_before(figure: FigureBase, table: pd.DataFrame) -> None:
    """Plot the distance of an untrained ensemble from its kernel, by member count and by width.

    Args:
        figure: The figure or subfigure to draw two panels on.
        table: Concatenated results of `prior_convergence`, with a column `prior` that names each.
    """
    member_axes, width_axes = figure.subplots(1, 2)
    for name, rows in table.groupby("prior", sort=False):
        if len(widest := rows[rows.width == rows.width.max()]) > 1:
            [line] = member_axes.loglog(widest.members, widest.error, "o", label=name)
            member_axes.loglog(widest.members, widest.predicted, lw=1, color=line.get_color())
        if len(rows := rows.drop_duplicates("width")) > 1:
            width_axes.loglog(rows.width, rows.bias, "o-", label=f"{name}: relative bias")
            width_axes.loglog(rows.width, rows["kurtosis"], "s--", label=f"{name}: excess kurtosis")
    _format_axes(member_axes, "members", "relative error (lines: theory)")
    _format_axes(width_axes, "width", "distance from the limit")
    figure.suptitle("Before training, against the analytic kernel")


def plot_after(figure: FigureBase, table: pd.DataFrame, title: str) -> None:
    """Plot the distance of a trained ensemble from the exact posterior, by width and member count.

    Args:
        figure: The figure or subfigure to draw four panels on.
        table: Concatenated results of `posterior_convergence`.
        title: The title above the panels.
    """
    ylabels = {"mean_gap": "gap in the mean, in sds", "sd_gap": "relative gap in the sd"}
    panels = itertools.product(ylabels, [("width", "members"), ("members", "width")])
    for axes, (metric, (varied, fixed)) in zip(figure.subplots(1, 4), panels, strict=True):
        for name, rows in table.groupby("method", sort=False):
            rows = rows[rows[fixed] == rows[fixed].max()]
            axes.loglog(rows[varied], rows[metric], "o-", label=name)
        axes.axhline(0.1, color="grey", ls=":", lw=1)
        _format_axes(axes, varied, ylabels[metric])
    figure.suptitle(title)


def _format_axes(axes: Axes, xlabel: str, ylabel: str) -> None:
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.set_xscale("log", base=2)
    axes.legend(fontsize="small", frameon=False)
