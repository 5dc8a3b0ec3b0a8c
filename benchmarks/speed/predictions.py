"""Measure the time and the memory of effects with intervals, against the number of test rows."""

import threading
import time
from collections.abc import Iterator, Sequence

import pandas as pd
import psutil

from benchmarks.speed.fits import simulate_smooth_problem
from benchmarks.speed.timing import Record
from cmde_jax import CMDE

MAX_TRAIN_COUNT = 20_000
SAMPLING_INTERVAL_SECONDS = 0.005


def measure_prediction(estimator: CMDE, x: pd.DataFrame) -> Record:
    """Return the time of `estimator.effects(x)`, and its peak memory beyond input and output."""
    process, is_finished = psutil.Process(), threading.Event()
    resident_bytes = [process.memory_info().rss]

    def sample_memory() -> None:
        while not is_finished.wait(SAMPLING_INTERVAL_SECONDS):
            resident_bytes.append(process.memory_info().rss)

    threading.Thread(target=sample_memory, daemon=True).start()
    start_time = time.perf_counter()
    effects = estimator.effects(x).to_numpy()
    seconds = time.perf_counter() - start_time
    is_finished.set()
    return {
        "rows": len(x),
        "seconds": seconds,
        "input_mb": x.memory_usage().sum() / 1e6,
        "output_mb": effects.nbytes / 1e6,
        "overhead_mb": (max(resident_bytes) - resident_bytes[0] - effects.nbytes) / 1e6,
    }


def measure_speed(row_counts: Sequence[int], column_count: int) -> Iterator[Record]:
    """Yield a record for each of `row_counts`. The fit has no more rows than the first of them."""
    task = simulate_smooth_problem(min(row_counts[0], MAX_TRAIN_COUNT), column_count, seed=1).task
    estimator = CMDE().fit(task.y, task.t, X=task.x)
    estimator.effect(task.x_test)  # This compiles the prediction.
    for row_count in row_counts:
        x = simulate_smooth_problem(row_count, column_count, seed=2).task.x
        yield measure_prediction(estimator, x)
