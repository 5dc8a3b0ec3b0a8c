"""Summarise the raw scores in tables of formatted cells."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from benchmarks.accuracy.comparisons import (
    Ratio,
    average_estimator_seeds,
    compare_with_best_peer,
    compute_geometric_mean,
    compute_paired_ratio,
)
from benchmarks.accuracy.datasets import ACIC_2017_SUBSET
from benchmarks.accuracy.development_designs import DEVELOPMENT_DESIGNS
from benchmarks.accuracy.held_out_designs import HELD_OUT_DESIGNS
from benchmarks.accuracy.methods import CMDE_METHODS, PEER_METHODS
from benchmarks.accuracy.suite import DESIGNS

Row = dict[str, str]
MISSING = "–"
LABELS = {"auto": "**ours**"} | {method: f"`{method}`" for method in ("release", *PEER_METHODS)}
DESIGN_GROUPS = {"development": DEVELOPMENT_DESIGNS, "held_out": HELD_OUT_DESIGNS}
PUBLIC_GROUPS = {
    "ihdp": ("ihdp",),
    "acic2016": ("acic", "acic_one_hot", "acic_settings"),
    "acic2017": ("acic2017",),
    "realcause": ("realcause_cps", "realcause_psid"),
    "grf": ("grf_aw1", "grf_aw2", "grf_aw3"),
}
# The label and the indices of the data sets that are also reported separately.
SUBSETS = {
    "ihdp": ("21 to 100", range(21, 101)),
    "acic": ("6 to 10", range(6, 11)),
    "acic2017": ("eight settings", ACIC_2017_SUBSET),
}


def format_number(value: float, digits: int = 3) -> str:
    """Return `value` with `digits` decimal places, or with none from 100 upwards."""
    if np.isnan(value):
        return MISSING
    return f"{value:,.0f}" if value >= 100 else f"{value:.{digits}f}"


def format_estimate(value: float, standard_error: float, digits: int = 3) -> str:
    """Return `value`, followed by its `standard_error` unless that is NaN."""
    suffix = "" if np.isnan(standard_error) else f" ± {format_number(standard_error, digits)}"
    return format_number(value, digits) + suffix


def format_mean(values: pd.Series, digits: int = 3) -> str:
    """Return the mean of `values` and its standard error."""
    return format_estimate(values.mean(), values.sem(), digits)


def format_ratio(ratio: Ratio) -> str:
    """Return `ratio`, its standard error and, in parentheses, its count of data sets."""
    if not ratio.dataset_count:
        return MISSING
    return f"{format_estimate(ratio.value, ratio.standard_error, 2)} ({ratio.dataset_count})"


def split_problems(
    scores: pd.DataFrame, names: Iterable[str]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the label and the rows of each scored problem in `names`, and of its subset."""
    for name in names:
        if not (rows := scores[scores.problem == name]).empty:
            yield f"`{name}`", rows
        if name in SUBSETS:
            label, indices = SUBSETS[name]
            if not (subset := rows[rows.dataset.isin(indices)]).empty:
                yield f"`{name}`, {label}", subset


def split_methods(scores: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each method in `LABELS` that has scores, and its rows."""
    for method in LABELS:
        if not (rows := scores[scores.method == method]).empty:
            yield method, rows


def tabulate_summary(means: pd.DataFrame) -> Iterator[Row]:
    """Yield the aggregate scores of the library, the release and the constant on each group."""
    for group, designs in DESIGN_GROUPS.items():
        for method in ("auto", "release", "constant"):
            rows = means[means.problem.isin(designs) & (means.method == method)]
            if rows.empty:
                continue
            problems = [subset for _, subset in split_problems(means, rows.problem.unique())]
            ratios = [compare_with_best_peer(subset, method) for subset in problems]
            interval_ratios = [
                compute_paired_ratio(subset, "interval_score", method, "release")
                for subset in problems
            ]
            coverage = rows.groupby("problem").coverage.mean()
            yield {
                "Designs": group.replace("_", " "),
                "Method": LABELS[method],
                "Designs; data sets": f"{len(problems)}; {len(rows)}",
                "√PEHE over the best peer's": format_ratio(compute_geometric_mean(ratios)),
                "Worst ratio": format_number(pd.DataFrame(ratios).value.max(), 2),
                "Interval score over the release's": format_ratio(
                    compute_geometric_mean(interval_ratios)
                ),
                "Coverage": format_number(coverage.mean()),
                "Worst coverage": format_number(coverage.min()),
            }


def tabulate_errors(means: pd.DataFrame, designs: Iterable[str]) -> Iterator[Row]:
    """Yield each method's √PEHE on each of `designs`, and the library's ratio to the best peer."""
    for label, subset in split_problems(means, designs):
        cells = dict.fromkeys(LABELS.values(), MISSING)
        for method, rows in split_methods(subset):
            cells[LABELS[method]] = f"{format_number(rows.pehe.mean())} ({len(rows)})"
        ratio = format_ratio(compare_with_best_peer(subset, "auto"))
        yield {"Design": label, **cells, "Ours over the best peer's": ratio}


def tabulate_intervals(means: pd.DataFrame, designs: Iterable[str]) -> Iterator[Row]:
    """Yield the scores of the library's intervals on each of `designs`, and the references'."""
    for label, subset in split_problems(means, designs):
        rows = subset[subset.method == "auto"]
        ratios = {
            method: format_ratio(compute_paired_ratio(subset, "interval_score", "auto", method))
            for method in ("release", "bcf", "constant")
        }
        if not rows.empty:
            yield {
                "Design": label,
                "Data sets": str(len(rows)),
                "√PEHE": format_mean(rows.pehe),
                "Coverage": format_mean(rows.coverage),
                "Width": format_number(rows.width.mean()),
                "Interval score": format_mean(rows.interval_score),
                **{f"Over {LABELS[method]}'s": ratio for method, ratio in ratios.items()},
            }


def tabulate_public(means: pd.DataFrame, names: Iterable[str]) -> Iterator[Row]:
    """Yield each method's scores on each public benchmark in `names`."""
    for label, subset in split_problems(means, names):
        for method, rows in split_methods(subset):
            ratio = compute_paired_ratio(subset, "pehe", "auto", method)
            yield {
                "Problem": label,
                "Method": LABELS[method],
                "Data sets": str(len(rows)),
                "√PEHE": format_mean(rows.pehe),
                "Ours over it": "" if method == "auto" else format_ratio(ratio),
                "Average": format_number(rows.average_error.mean()),
                "Coverage": format_number(rows.coverage.mean(), 2),
                "Width": format_number(rows.width.mean(), 2),
                "Interval score": format_mean(rows.interval_score, 2),
            }


def tabulate_treated_effects(means: pd.DataFrame) -> Iterator[Row]:
    """Yield each method's scores for the sample effect on the treated, on in-sample problems."""
    means = means.dropna(subset="treated_error")
    for label, subset in split_problems(means, means.problem.unique()):
        for method, rows in split_methods(subset):
            yield {
                "Problem": label,
                "Method": LABELS[method],
                "Data sets": str(len(rows)),
                "Absolute error": format_mean(rows.treated_error, 4),
                "Root mean square error": format_number((rows.treated_error**2).mean() ** 0.5, 4),
                "Coverage": format_number(rows.treated_coverage.mean(), 2),
                "Width": format_number(rows.treated_width.mean()),
            }


def tabulate_estimator_seeds(scores: pd.DataFrame) -> Iterator[Row]:
    """Yield the library's √PEHE with each seed, on the data sets that all its seeds have."""
    for label, subset in split_problems(scores, scores.problem.unique()):
        rows = subset[subset.method == "auto"]
        errors = rows.pivot(index="dataset", columns="estimator_seed", values="pehe").dropna()
        if errors.shape[1] > 1:
            constant = subset[subset.method == "constant"].set_index("dataset").pehe
            yield {
                "Problem": label,
                "Data sets": str(len(errors)),
                "Seeds": ", ".join(map(str, errors.columns)),
                "√PEHE with each": "; ".join(map(format_number, errors.mean())),
                LABELS["constant"]: format_number(
                    constant.reindex(errors.index).mean(skipna=False)
                ),
            }


def tabulate_engines(scores: pd.DataFrame) -> Iterator[Row]:
    """Yield the engines' √PEHE ratio and their coverages, on the data sets that both fitted."""
    scores = scores[scores.method.isin(CMDE_METHODS)]
    paired = scores[scores.duplicated(["problem", "dataset", "estimator_seed"], keep=False)]
    if not {"ensemble", "exact"} <= set(paired.engine):
        return
    means = paired.pivot_table(["pehe", "coverage"], "problem", "engine")
    table = means.coverage.assign(ratio=means.pehe.ensemble / means.pehe.exact)
    for label, rows in table.groupby(lambda name: "suite" if name in DESIGNS else name):
        yield {
            "Problems": label,
            "Ensemble over exact": format_number(rows.ratio.mean(), 2),
            "Worst ratio": format_number(rows.ratio.max(), 2),
            "Coverage, ensemble": format_number(rows.ensemble.mean(), 2),
            "Coverage, exact": format_number(rows.exact.mean(), 2),
        }


def build_tables(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return every table by name. A table whose scores are missing is empty."""
    means = average_estimator_seeds(scores)
    tables = {group: tabulate_public(means, names) for group, names in PUBLIC_GROUPS.items()}
    tables["treated"] = tabulate_treated_effects(means)
    tables["estimator_seeds"] = tabulate_estimator_seeds(scores)
    tables["engines"] = tabulate_engines(scores)
    for group, designs in DESIGN_GROUPS.items():
        tables[f"{group}_errors"] = tabulate_errors(means, designs)
        tables[f"{group}_intervals"] = tabulate_intervals(means, designs)
    tables["summary"] = tabulate_summary(means)
    return {name: pd.DataFrame(list(rows)) for name, rows in tables.items()}
