"""The HTML report, and its plots as functions that return a matplotlib figure."""

from cmde_jax.report.page import write_report
from cmde_jax.report.plots import (
    plot_balance,
    plot_calibration,
    plot_curve,
    plot_effects,
    plot_importance,
    plot_overlap,
    plot_policy_values,
    plot_subgroups,
    plot_uplift,
)

__all__ = [
    "plot_balance",
    "plot_calibration",
    "plot_curve",
    "plot_effects",
    "plot_importance",
    "plot_overlap",
    "plot_policy_values",
    "plot_subgroups",
    "plot_uplift",
    "write_report",
]
