"""Wall-clock time and peak memory."""

import resource
import sys
import time
from collections.abc import Callable
from typing import Any

Record = dict[str, Any]  # One row of a result table. It must be serialisable as JSON.


def time_call(function: Callable[[], Any]) -> float:
    """Return the seconds that one call of `function` takes."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_warm_call(function: Callable[[], Any], repeat_count: int = 5) -> float:
    """Return the median seconds of `repeat_count` calls of `function`, after one warm-up call."""
    function()
    return sorted(time_call(function) for _ in range(repeat_count))[repeat_count // 2]


def get_peak_gigabytes() -> float:
    """Return the peak resident memory of this process."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9
