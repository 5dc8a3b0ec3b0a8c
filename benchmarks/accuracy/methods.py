"""The methods: the data sets that each fits, its cache key, and its function."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.accuracy.grf import get_grf_version, run_grf
from benchmarks.accuracy.settings import PEERS
from benchmarks.accuracy.task import Task, encode_covariates
from benchmarks.result_cache import describe_library, get_package_versions, get_result_path

CMDE_METHODS = ("auto", "other_engine")  # The second uses the engine that the first does not.
LIBRARY_METHODS = (*CMDE_METHODS, "release")
PEER_METHODS = tuple(PEERS)
METHODS = LIBRARY_METHODS + PEER_METHODS


def is_scheduled(method: str, name: str, index: int, task: Task) -> bool:
    """Return whether to fit `method` to data set `index` of `name`. Slow methods get a subset."""
    if method == "other_engine":
        return len(task.x) <= 5000 and index <= {"ihdp": 20, "acic": 5}.get(name, 1)
    return method != "cmgp" or len(task.x) <= 200 or (name == "ihdp" and index <= 10)


@functools.cache
def describe_method(method: str, rscript: str) -> dict[str, Any]:
    """Return the settings and the versions that determine the results of `method`."""
    if method in LIBRARY_METHODS:
        return describe_library()
    peer = PEERS[method]
    versions = get_package_versions(peer.packages)
    if method == "grf":
        versions["grf"] = get_grf_version(rscript)
    return {"settings": peer.settings, "revision": peer.revision, "versions": versions}


def get_cache_path(
    method: str, name: str, index: int, task: Task, seed: int, arguments: argparse.Namespace
) -> Path:
    """Return the path of the result of `method`, with `seed`, on data set `index` of `name`."""
    inputs: tuple = task
    if method in PEER_METHODS:
        # The peers receive one-hot columns in any case, so both forms of ACIC share one result.
        name, inputs = name.removesuffix("_one_hot"), (*encode_covariates(task), task.t, task.y)
    configuration = describe_method(method, arguments.rscript) | {"seed": seed}
    return get_result_path(arguments.cache, method, f"{name}-{index}", inputs, configuration)


def import_method(method: str, seed: int, rscript: str, engine: str) -> Callable[[Task], Any]:
    """Return the function of `method`. No environment has all the imports, so they are lazy."""
    if method == "grf":
        return functools.partial(run_grf, rscript=rscript)
    if method in PEER_METHODS:
        from benchmarks.accuracy import peers

        return peers.METHODS[method]
    from benchmarks.accuracy.cmde import run_cmde

    return functools.partial(run_cmde, engine=engine, seed=seed)
