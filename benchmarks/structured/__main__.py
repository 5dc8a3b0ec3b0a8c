"""Score SIN and its baselines on one simulator, against k and the bias κ. Results are cached."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.metrics import compute_coverage
from benchmarks.options import add_cache_option, parse_count
from benchmarks.result_cache import (
    compute_if_missing,
    describe_library,
    get_result_path,
    load_result,
)
from benchmarks.structured.baselines import BaselineOutcomes
from benchmarks.structured.methods import METHODS
from benchmarks.structured.simulators import SIMULATORS, TOP_COUNT, Problem, compute_pehe

# The first bias is that of the main table, and has `SEED_COUNT` seeds.
BIASES = {"small_world": (10.0, 0.0, 40.0), "molecules": (0.1, 0.6)}
SEED_COUNT = 10
SWEEP_SEED_COUNT = 3  # For the other biases, and for `OTHER_ENGINES`.
OTHER_ENGINES = ("ensemble", "two_stage")  # They run only on `small_world`, at its first bias.
REPORTED_K = 6


def score_result(problem: Problem, method: str, result: dict) -> Iterator[dict[str, object]]:
    """Yield UPEHE@k and WPEHE@k for each k, relative to those of predicting no effect."""
    names = BaselineOutcomes._fields if method == "baselines" else ()
    predictions = {name: result[name] for name in names} or {method: result["outcomes"]}
    for name, outcomes in predictions.items():
        for k in range(2, TOP_COUNT + 1):
            record: dict[str, object] = {"method": name, "k": k}
            for metric, weighted in (("UPEHE", False), ("WPEHE", True)):
                reference = compute_pehe(problem, 0 * outcomes, k, weighted=weighted)
                record[metric] = compute_pehe(problem, outcomes, k, weighted=weighted) / reference
            if name in ("auto", *OTHER_ENGINES):
                coverages = map(
                    compute_coverage, result["lower"], result["upper"], problem.swap_effects
                )
                record["coverage, seen"], record["coverage, unseen"] = coverages
            yield record


def run_dataset(
    arguments: argparse.Namespace, bias: float, seed: int
) -> Iterator[dict[str, object]]:
    """Fit the selected methods to one data set, and yield the scores of every cached result."""
    name = arguments.simulator
    problem = SIMULATORS[name](arguments.data, seed, bias, arguments.rows, arguments.treatments)
    has_all_engines = name == "small_world" and bias == BIASES[name][0] and seed < SWEEP_SEED_COUNT
    for method, run_method in METHODS.items():
        if method in OTHER_ENGINES and not has_all_engines:
            continue
        inputs = problem.task._replace(treatments=None)  # The outcomes identify the treatments.
        path = get_result_path(
            arguments.cache, f"sin_{method}", f"{name}-{seed}", inputs, describe_library()
        )
        if method in arguments.methods:
            compute_if_missing(path, run_method, problem.task)
        if path.exists():
            result = load_result(path)
            labels = {"bias": bias, "seed": seed, "seconds": float(result["seconds"])}
            yield from (labels | record for record in score_result(problem, method, result))


def plot_scores(scores: pd.DataFrame, main_bias: float, path: Path) -> None:
    """Plot the median UPEHE against k at `main_bias`, and the median WPEHE against the bias."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    scores = scores[~scores.method.isin(OTHER_ENGINES)].replace({"method": {"auto": "default"}})
    bias_sweep = scores[(scores.k == REPORTED_K) & (scores.seed < SWEEP_SEED_COUNT)]
    panels = (
        (scores[scores.bias == main_bias], "k", "k", "UPEHE", "k"),
        (bias_sweep, "bias", "bias κ", "WPEHE", REPORTED_K),
    )
    for axes, panel in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        subset, x_column, x_label, metric, k = panel
        medians = subset.pivot_table(metric, x_column, "method", "median", sort=False).sort_index()
        axes.semilogy(medians, "o-", label=list(medians.columns))
        axes.axhline(1, color="black", lw=1, label="zero")
        axes.set(xlabel=x_label, ylabel=f"{metric}@{k} relative to zero (median)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    """Plot the scores, and print and return their summary for each bias and method."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("simulator", choices=SIMULATORS)
    parser.add_argument("data", type=Path, nargs="?", help="the parent of tcga/ and qm9/")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS, help="to fit")
    parser.add_argument("--count", type=parse_count, help="a limit on the number of data sets")
    parser.add_argument("--rows", type=parse_count, help="training rows in each data set")
    parser.add_argument("--treatments", type=parse_count, help=f"at least {TOP_COUNT}")
    parser.add_argument("--plot", type=Path, help="the default is docs/SIMULATOR.png")
    add_cache_option(parser)
    arguments = parser.parse_args(argv)
    if arguments.simulator == "molecules" and arguments.data is None:
        parser.error("molecules requires data, the directory that contains tcga/ and qm9/")
    biases = BIASES[arguments.simulator]
    datasets = [
        (bias, seed)
        for bias in biases
        for seed in range(SEED_COUNT if bias == biases[0] else SWEEP_SEED_COUNT)
    ]
    scores = pd.DataFrame(
        record
        for bias, seed in datasets[: arguments.count]
        for record in run_dataset(arguments, bias, seed)
    )
    if scores.empty:
        parser.error(f"{arguments.cache} has no current results. Name at least one of --methods.")
    groups = scores[scores.k == REPORTED_K].groupby(["bias", "method"], sort=False)
    medians, means = groups[["WPEHE", "UPEHE", "seconds"]].median(), groups.mean()
    table = pd.concat([groups.size().rename("seeds"), medians, means.filter(like="cover")], axis=1)
    print(table.round(3).to_string())
    plot_scores(scores, biases[0], arguments.plot or Path(f"docs/{arguments.simulator}.png"))
    return table


if __name__ == "__main__":
    main()
