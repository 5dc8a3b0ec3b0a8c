"""Plot the library's scores beside its peers'."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.accuracy.comparisons import average_estimator_seeds, compute_paired_ratio
from benchmarks.accuracy.methods import PEER_METHODS


def plot_scores(scores: pd.DataFrame, path: Path) -> None:
    """Plot each peer's paired √PEHE relative to `CMDE`'s, and `CMDE`'s coverage, to `path`."""
    means = average_estimator_seeds(scores)
    coverage = means[means.method == "auto"].groupby("problem").coverage.mean()
    ratios = pd.DataFrame(index=coverage.index, columns=PEER_METHODS, dtype=float)
    for name in ratios.index:
        subset = means[means.problem == name]
        ratios.loc[name] = [
            compute_paired_ratio(subset, "pehe", peer, "auto").value for peer in ratios
        ]
    ratios = ratios.loc[ratios.min(axis=1).sort_values().index]
    figure = Figure(figsize=(10, 2 + 0.18 * len(ratios)), layout="constrained")
    error_axes, coverage_axes = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    for method, marker in zip(PEER_METHODS, "|^sDov", strict=True):
        error_axes.plot(ratios[method], ratios.index, marker, label=method, fillstyle="none")
    coverage_axes.plot(coverage[ratios.index], ratios.index, "k.")
    for axes, reference in ((error_axes, 1), (coverage_axes, 0.95)):
        axes.axvline(reference, color="black", lw=1)
        axes.grid(axis="y", alpha=0.3)
    error_axes.legend(loc="lower right")
    error_axes.set(xlabel="peer's √PEHE over CMDE's (below 1, the peer is more accurate)")
    error_axes.set_xscale("log")
    error_axes.set_xticks(ticks := [0.25, 0.5, 1, 2, 4, 8, 16], map(str, ticks))
    coverage_axes.set(xlabel="coverage of CMDE's 95% intervals")
    figure.savefig(path, dpi=90)
