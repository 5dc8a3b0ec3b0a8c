"""The command-line options of `benchmarks.accuracy` and of its workers."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.accuracy.datasets import PUBLIC_BENCHMARKS
from benchmarks.accuracy.methods import METHODS
from benchmarks.accuracy.results import RESULTS_PATH
from benchmarks.accuracy.runs import PROBLEM_NAMES, TIERS, select_datasets
from benchmarks.options import add_cache_option, add_peers_option, parse_count, parse_shard


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Return the options in `argv`."""
    parser = argparse.ArgumentParser(
        description="Fit methods to the same data sets, and merge their scores into a CSV file. "
        "Results are cached, so an interrupted run resumes."
    )
    add = parser.add_argument
    add("data", type=Path, nargs="?", help="the parent of the public benchmarks' directories")
    add("--tier", nargs="+", choices=TIERS, help="default: development and public")
    add("--problems", nargs="+", choices=PROBLEM_NAMES, metavar="NAME", help="single problems")
    add("--count", type=parse_count, help="a limit on each problem's data sets")
    add("--indices", nargs="+", type=parse_count, help="only these data sets, from 1")
    add("--shard", type=parse_shard, default=(1, 1), metavar="I/N", help="only part I of N")
    add("--rows", type=parse_count, help="training rows of the simulated problems")
    add("--methods", nargs="*", choices=METHODS, default=["auto"], help="default: auto")
    add("--estimator-seeds", nargs="+", type=int, default=[0], help="CMDE's seeds; default: 0")
    add("--cached", action="store_true", help="score the cached results, and fit nothing")
    add("--results", type=Path, default=RESULTS_PATH, help="the CSV file that receives the scores")
    add("--release", type=Path, help="the directory that contains the release's cmde_jax/")
    add("--rscript", default="Rscript", help="the Rscript of an R installation that has grf")
    add_cache_option(parser)
    add_peers_option(parser)
    arguments = parser.parse_args(argv)
    if not arguments.tier and not arguments.problems:
        arguments.tier = ["development", "public"]
    if not (datasets := select_datasets(arguments)):
        parser.error("--indices and --shard select no data set")
    needs_data = arguments.methods and any(name in PUBLIC_BENCHMARKS for name, _ in datasets)
    if needs_data and arguments.data is None:
        parser.error("the public benchmarks require data, the parent of their directories")
    has_release = arguments.release and (arguments.release / "cmde_jax/__init__.py").exists()
    if "release" in arguments.methods and not has_release:
        parser.error("the method release requires --release, a directory that contains cmde_jax/")
    if arguments.rows and arguments.results.resolve() == RESULTS_PATH:
        parser.error(f"--rows changes the data sets, so --results must not be {RESULTS_PATH}")
    return arguments
