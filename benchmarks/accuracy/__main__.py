"""Score the default estimator and its peers on the same splits."""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.arguments import parse_arguments
from benchmarks.accuracy.methods import CMDE_METHODS, PEER_METHODS
from benchmarks.accuracy.results import (
    RESULTS_PATH,
    combine_scores,
    find_mixed_versions,
    read_scores,
)
from benchmarks.accuracy.runs import select_datasets
from benchmarks.accuracy.tables import build_tables
from benchmarks.accuracy.worker import run_methods

REPOSITORY_DIRECTORY = Path(__file__).resolve().parents[2]


def run_worker(python: str, argv: Sequence[str], import_paths: Sequence[Path] = ()) -> bool:
    """Run the worker under `python`, importing from `import_paths` first. Return its success."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, [*import_paths, REPOSITORY_DIRECTORY]))
    # -P keeps the working directory, which may contain cmde_jax/, off the import path.
    command = [python, "-P", "-m", "benchmarks.accuracy.worker", *argv]
    return subprocess.run(command, env=environment).returncode == 0


def load_selected_scores(arguments: argparse.Namespace) -> pd.DataFrame:
    """Return the scores of the selected data sets and estimator seeds.

    The committed file supplies any scores of the peers and the release that `--results` lacks,
    unless `--rows` changes the data sets.
    """
    scores = read_scores(arguments.results)
    if arguments.rows is None:
        committed = read_scores(RESULTS_PATH)
        scores = combine_scores(committed[~committed.method.isin(CMDE_METHODS)], scores)
    has_seed = scores.estimator_seed.isin(arguments.estimator_seeds)
    has_dataset = scores.set_index(["problem", "dataset"]).index.isin(select_datasets(arguments))
    return scores[has_dataset & (has_seed | ~scores.method.isin(CMDE_METHODS))]


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    """Fit the methods, print the tables, and return the raw scores of the selected data sets."""
    argv = sys.argv[1:] if argv is None else argv
    arguments = parse_arguments(argv)
    methods = arguments.methods
    succeeded = run_methods([method for method in methods if method in CMDE_METHODS], arguments)
    if "release" in methods:
        succeeded &= run_worker(
            sys.executable, [*argv, "--methods", "release"], [arguments.release]
        )
    if peers := [method for method in methods if method in PEER_METHODS]:
        succeeded &= run_worker(arguments.peers, [*argv, "--methods", *peers])

    if (scores := load_selected_scores(arguments)).empty:
        sys.exit(f"{arguments.results} has no scores of the selected data sets.")
    for name, table in build_tables(scores).items():
        if not table.empty:
            print(f"\n{name}\n{table.to_string(index=False)}".replace("`", " ").replace("*", " "))
    if mixed_methods := find_mixed_versions(scores):
        print(f"\nWarning: the scores of {mixed_methods} are from more than one version.")
    if not succeeded:
        sys.exit("At least one fit failed, so the tables are incomplete. See the tracebacks above.")
    return scores


if __name__ == "__main__":
    main()
