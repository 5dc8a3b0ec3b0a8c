"""The plot of a dose-response curve."""

import pandas as pd
from matplotlib.figure import Figure

from cmde_jax.report.plots import escape_label


def plot_dose_response(curve: pd.DataFrame, dose: str = "dose", outcome: str = "outcome") -> Figure:
    """Plot the mean outcome at each dose, with its interval.

    Args:
        curve: The result of `SIN.dose_response`.
        dose: The label of the horizontal axis.
        outcome: The label of the vertical axis.

    Returns:
        A figure with one panel.
    """
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes, curve = figure.subplots(), curve.sort_values("dose")
    axes.fill_between(curve.dose, curve.lower, curve.upper, alpha=0.25, lw=0, label="interval")
    axes.plot(curve.dose, curve.outcome, label="mean if everyone had this dose")
    axes.set(xlabel=escape_label(dose), ylabel=escape_label(outcome))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure
