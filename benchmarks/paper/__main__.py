"""Run one experiment with every method, and print the scores. Results are cached."""

import argparse
import functools
import itertools
import pickle
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.cmde import run_cmde, run_cmde_without_images
from benchmarks.accuracy.settings import PEERS
from benchmarks.metrics import compute_coverage
from benchmarks.options import add_cache_option, add_peers_option, parse_count
from benchmarks.paper import protocols, training
from benchmarks.paper.pixel_gp import run_pixel_gp
from benchmarks.paper.protocols import Trial
from benchmarks.paper.published import run_published
from benchmarks.result_cache import (
    compute_if_missing,
    describe_library,
    get_result_path,
    load_result,
    read_peer_requirements,
)

CMDE_METHODS = {"auto": run_cmde, "table_alone": run_cmde_without_images}
PEER_METHODS = ("constant", "x_forest", "x_bart", "cevae", "cmgp")
NEURAL_METHODS = ("tarnet", "cfr_mmd", "cfr_wasserstein", "dcn_pd", "donut", "ganite")
TABULAR_METHODS = ("auto", "published", *NEURAL_METHODS, *PEER_METHODS)
EXPERIMENT_METHODS = {
    **dict.fromkeys(("synthetic", "acic2019", "twins", "jobs", "star"), TABULAR_METHODS),
    "covid": (*CMDE_METHODS, "published", "cfr_mmd", "dcn_pd", "donut", "constant"),
    "fashion": (*CMDE_METHODS, "five_tarnets", "pixel_gp", "constant"),
}


def describe_method(method: str) -> dict:
    """Return the configuration in the cache key of `method`."""
    if method in CMDE_METHODS:
        return describe_library()
    if method in PEER_METHODS:
        return read_peer_requirements() | {"peer": PEERS.get(method)}
    return {}


def get_result_paths(experiment: str, trial: Trial, cache_directory: Path) -> dict[str, Path]:
    """Return the cache path of each method that applies to `trial`."""
    name = f"{experiment}-{trial.repeat}"
    return {
        method: get_result_path(cache_directory, method, name, trial.task, describe_method(method))
        for method in EXPERIMENT_METHODS[experiment]
        if trial.setting != "no_information" or method in (*CMDE_METHODS, "constant")
    }


def fill_cache(trials: list[Trial], arguments: argparse.Namespace) -> None:
    """Fit each selected method to each trial that has no cached result for it."""
    local_methods = CMDE_METHODS | training.METHODS | {"pixel_gp": run_pixel_gp}
    local_methods["published"] = functools.partial(run_published, arguments.experiment)
    peer_jobs = []
    for trial in trials:
        for method, path in get_result_paths(arguments.experiment, trial, arguments.cache).items():
            if path.exists() or (arguments.methods is not None and method not in arguments.methods):
                continue
            if method in PEER_METHODS:
                # Lists unpickle under any version of NumPy and pandas.
                fields = (np.asarray(field).tolist() for field in trial.task[:4])
                peer_jobs.append((method, str(path), *fields))
            else:
                compute_if_missing(path, local_methods[method], trial.task)
    if peer_jobs:
        command = [arguments.peers, "-m", "benchmarks.paper.peers"]
        subprocess.run(command, input=pickle.dumps(peer_jobs), check=True)


def score_trial(experiment: str, trial: Trial, cache_directory: Path) -> Iterator[dict]:
    """Yield the scores of the constant references, and of each cached result, on `trial`."""
    labels, row_count = {"setting": trial.setting, "repeat": trial.repeat}, len(trial.task.x_test)
    constants = {"zero": 0.0}
    if trial.truth is not None:
        constants["best constant"] = trial.truth.mean()
    if experiment == "jobs":
        constants["treat all"] = 1.0
    for method, constant in constants.items():
        yield labels | {"method": method} | trial.score_effects(np.full(row_count, constant))
    for method, path in get_result_paths(experiment, trial, cache_directory).items():
        if path.exists():
            result = {name: values.ravel() for name, values in load_result(path).items()}
            record = labels | {"method": method, "seconds": result["seconds"].item()}
            if trial.truth is not None and np.isfinite(result["lower"]).all():
                record["coverage"] = compute_coverage(result["lower"], result["upper"], trial.truth)
            yield record | trial.score_effects(result["effect"])


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    """Print each metric's mean and standard error, and return the scores of every trial."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENT_METHODS)
    parser.add_argument("data", type=Path, help="the parent of the data sets' directories")
    parser.add_argument("--methods", nargs="*", help="fit only these; with none, only score")
    parser.add_argument("--count", type=parse_count, help="a limit on the number of data sets")
    parser.add_argument("--rows", type=parse_count, help="training rows, for synthetic and fashion")
    add_cache_option(parser)
    add_peers_option(parser)
    arguments = parser.parse_args(argv)
    experiment, methods = arguments.experiment, EXPERIMENT_METHODS[arguments.experiment]
    if unknown := set(arguments.methods or ()) - set(methods):
        parser.error(f"--methods for {experiment} must be among {methods}, not {sorted(unknown)}")
    if arguments.rows and experiment not in ("synthetic", "fashion"):
        parser.error(f"--rows applies only to synthetic and fashion, not to {experiment}")
    size_options = {"train_count": arguments.rows} if arguments.rows else {}
    all_trials = protocols.PROTOCOLS[experiment](arguments.data, **size_options)
    trials = list(itertools.islice(all_trials, arguments.count))
    fill_cache(trials, arguments)

    scores = pd.DataFrame(
        record for trial in trials for record in score_trial(experiment, trial, arguments.cache)
    )
    for metric in scores.columns.drop(["setting", "repeat", "method"]):
        groups = scores.dropna(subset=metric).groupby(["method", "setting"], sort=False)[metric]
        cells = groups.mean().map("{:.3f}".format) + groups.sem().map(" ± {:.3f}".format)
        print(f"\n{metric}, with its standard error\n{cells.unstack(sort=False).to_string()}")
    return scores


if __name__ == "__main__":
    main()
