"""Time the other features of the library and of the command, on a small and a large input."""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.timing import Record, time_call
from cmde_jax import CMDE, SIN, OverlapWarning, load
from cmde_jax.data import simulate

# Each feature's name, and a call that exercises it. A call may depend on the preceding ones.
Calls = Iterator[tuple[str, Callable[[], Any]]]


def run_command(cache_directory: Path, *arguments: str | Path) -> None:
    """Run `cmde` in a new process, for which only the compilation cache on disk can be warm."""
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(cache_directory),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [sys.executable, "-m", "cmde_jax", *arguments, "--overwrite"]
    subprocess.run(command, env=environment, check=True, capture_output=True)


def generate_table_calls(row_count: int) -> Calls:
    """Yield the calls of `CMDE` and of the command line on a table of `row_count` rows."""
    (X, T, Y, _), estimator = simulate.clinic(row_count, seed=5), CMDE()
    test_tables = (simulate.clinic(row_count, seed=seed).X for seed in (6, 7))
    yield "CMDE.fit", lambda: estimator.fit(Y, T, X=X)
    yield "CMDE.effect_interval", lambda: estimator.effect_interval(next(test_tables))
    yield "CMDE.ate_interval", estimator.ate_interval
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        if row_count < 1000:  # `benchmarks.studies` times the report on larger tables.
            yield "CMDE.report", lambda: estimator.report(directory / "report.html")
        yield "CMDE.save", lambda: estimator.save(directory / "model.npz")
        yield "load", lambda: load(directory / "model.npz")

        table_path, output_directory = directory / "data.csv", directory / "results"
        X.assign(t=T, y=Y).to_csv(table_path, index=False)
        fit_options = "--treatment", "t", "--outcome", "y", "--no-report"
        fit_arguments = "fit", table_path, *fit_options, "--out", output_directory
        predict_arguments = "predict", output_directory, table_path, "--out", directory / "new.csv"
        yield "cmde fit --no-report", lambda: run_command(directory / "cache", *fit_arguments)
        yield "cmde predict", lambda: run_command(directory / "cache", *predict_arguments)


def generate_image_calls(row_count: int) -> Calls:
    """Yield the calls of `CMDE` on `row_count` images."""
    (X, T, Y, _), estimator = simulate.shapes(row_count, seed=5), CMDE()
    test_inputs = (simulate.shapes(row_count, seed=seed).X for seed in (6, 7))
    yield "CMDE.fit, images", lambda: estimator.fit(Y, T, X=X)
    yield "CMDE.effect_interval, images", lambda: estimator.effect_interval(next(test_inputs))


def generate_molecule_calls(row_count: int) -> Calls:
    """Yield the calls of `SIN` on `row_count` rows, with one molecule for every ten rows."""
    rng, estimator = np.random.default_rng(5), SIN()
    chains = rng.choice(list("CCCNO"), (row_count // 10, 9))
    molecules = np.array(["C".join(atoms) for atoms in chains])
    smiles, x = (
        molecules[rng.integers(len(chains), size=row_count)],
        rng.normal(size=(row_count, 8)),
    )
    y = x[:, 0] + x[:, 1] * np.char.count(smiles, "N") + rng.normal(size=row_count)
    yield "SIN.fit, molecules", lambda: estimator.fit(y, smiles, X=x)
    yield "SIN.effect_interval", lambda: estimator.effect_interval(x, T0=smiles[0], T1=smiles)
    yield "SIN.rank, 20 units", lambda: estimator.rank(x[:20], np.unique(smiles))


DEFAULT_ROW_COUNTS = {
    generate_table_calls: (500, 10_000),
    generate_image_calls: (500, 4000),
    generate_molecule_calls: (500, 6000),
}


def measure_speed(row_counts: Sequence[int] | None) -> Iterator[Record]:
    """Yield the seconds of the first and the second call of each feature."""
    warnings.simplefilter("ignore", OverlapWarning)
    for generate_calls, default_counts in DEFAULT_ROW_COUNTS.items():
        for row_count in row_counts or default_counts:
            for feature, call in generate_calls(row_count):
                cold, warm = time_call(call), time_call(call)
                yield {"feature": feature, "rows": row_count, "cold": cold, "warm": warm}
