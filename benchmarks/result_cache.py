"""An on-disk cache of each method's results, so that an interrupted benchmark can resume."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

LIBRARY_DEPENDENCIES = ("flax", "jax", "jaxlib", "numpy", "optax", "scikit-learn", "scipy")


def compute_digest(value: Any) -> str:
    """Return a digest of an array, a data frame, a JSON value, or a nested tuple of them.

    A data frame's digest covers its column names and its values, but not its index.
    """
    if isinstance(value, pd.DataFrame):
        value = tuple((str(name), column.to_numpy()) for name, column in value.items())
    if isinstance(value, tuple):
        content = " ".join(map(compute_digest, value)).encode()
    elif isinstance(value, np.ndarray):
        array = value.astype(str) if value.dtype == object else value
        content = f"{array.dtype.str}{array.shape}".encode() + array.tobytes()
    else:
        content = json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def get_package_versions(packages: Iterable[str]) -> dict[str, str]:
    """Return the installed version of each of `packages`."""
    return {package: importlib.metadata.version(package) for package in packages}


@functools.cache
def describe_library() -> dict[str, str]:
    """Return a digest of the source that `import cmde_jax` loads, and its dependencies' versions.

    The source is read once in each process, as it is by `import`.
    """
    directory = Path(importlib.util.find_spec("cmde_jax").origin).parent
    sources = [path.read_text("utf-8") for path in sorted(directory.rglob("*.py"))]
    return {"cmde_jax": compute_digest(sources)} | get_package_versions(LIBRARY_DEPENDENCIES)


def read_peer_requirements() -> dict[str, list[str]]:
    """Return the pins in `peers.txt`, for a process that cannot query the peers' environment."""
    return {"requirements": Path(__file__).with_name("peers.txt").read_text("utf-8").split()}


def get_result_path(
    cache_directory: Path, method: str, name: str, inputs: tuple, configuration: Mapping[str, Any]
) -> Path:
    """Return the path of the result of `method` on the data set `name`.

    The file name includes a digest of the method's `inputs`, and of its `configuration`: the
    settings and versions that determine the result.
    """
    return cache_directory / method / f"{name}-{compute_digest((inputs, configuration))}.npz"


def compute_if_missing(path: Path, run_method: Callable[[Any], Any], task: Any) -> None:
    """Save the named tuple `run_method(task)` and its duration to `path`, unless `path` exists."""
    if path.exists():
        return
    start_time = time.perf_counter()
    result = run_method(task)
    seconds = time.perf_counter() - start_time
    path.parent.mkdir(parents=True, exist_ok=True)
    # The rename is atomic, so a concurrent or a resumed run never reads a partial file.
    temporary_path = path.with_suffix(f".{os.getpid()}.tmp")
    with temporary_path.open("wb") as file:
        np.savez(file, seconds=seconds, **result._asdict())
    temporary_path.replace(path)
    print(f"{path.parent.name} on {path.stem.rpartition('-')[0]}: {seconds:.1f} s", flush=True)


def load_result(path: Path) -> dict[str, np.ndarray]:
    """Return the fields of the result at `path`, and its duration under the key `seconds`."""
    with np.load(path) as archive:
        return dict(archive)
