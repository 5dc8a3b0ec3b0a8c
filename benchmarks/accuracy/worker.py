"""Fit and score methods in the current interpreter.

This module is also the entry point in the peers' and the release's subprocesses. It takes the
options of `benchmarks.accuracy`.
"""

import argparse
import itertools
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.arguments import parse_arguments
from benchmarks.accuracy.methods import (
    LIBRARY_METHODS,
    describe_method,
    get_cache_path,
    import_method,
    is_scheduled,
)
from benchmarks.accuracy.results import merge_scores
from benchmarks.accuracy.runs import load_problem, select_datasets
from benchmarks.accuracy.scores import score_result
from benchmarks.accuracy.task import Task
from benchmarks.result_cache import compute_digest, compute_if_missing, load_result


def fill_cache(
    method: str, name: str, index: int, task: Task, seed: int, arguments: argparse.Namespace
) -> Path:
    """Return the cache path of a result. Compute it if it is missing, except with `--cached`."""
    path = get_cache_path(method, name, index, task, seed, arguments)
    if not (path.exists() or arguments.cached):
        engine = "auto"
        if method == "other_engine":
            auto_result = load_result(fill_cache("auto", name, index, task, seed, arguments))
            engine = "ensemble" if auto_result["engine"] == "exact" else "exact"
        compute_if_missing(path, import_method(method, seed, arguments.rscript, engine), task)
    return path


def run_methods(methods: Sequence[str], arguments: argparse.Namespace) -> bool:
    """Merge the scores of `methods` into `--results`, and return whether every fit succeeded.

    A fit that raises an exception is reported, and the remaining fits continue.
    """
    succeeded = True
    for (name, index), method in itertools.product(select_datasets(arguments), methods):
        problem = load_problem(name, index, arguments)
        if not is_scheduled(method, name, index, problem.task):
            continue
        version = compute_digest(describe_method(method, arguments.rscript))[:8]
        for seed in arguments.estimator_seeds if method in LIBRARY_METHODS else [0]:
            try:
                path = fill_cache(method, name, index, problem.task, seed, arguments)
            except Exception:
                print(f"{method} failed on {name}-{index}:", file=sys.stderr)
                traceback.print_exc()
                succeeded = False
                continue
            if path.exists():
                record = {"problem": name, "dataset": index, "method": method, "version": version}
                record |= {"estimator_seed": seed} | score_result(problem, load_result(path))
                merge_scores(arguments.results, pd.DataFrame([record]))
    return succeeded


if __name__ == "__main__":
    arguments = parse_arguments(None)
    sys.exit(0 if run_methods(arguments.methods, arguments) else 1)
