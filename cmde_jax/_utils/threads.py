"""Thread pools for independent tasks.

On matrices of a few hundred rows, two tasks finish much sooner on one core each than in sequence
on two cores.
"""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor

from threadpoolctl import ThreadpoolController


@contextlib.contextmanager
def create_thread_pool(max_workers: int) -> Iterator[Executor]:
    """Yield a pool of at most `max_workers` threads, which divide the cores equally for BLAS.

    JAX's thread-local settings, such as `enable_x64`, do not apply in the workers.
    """
    has_affinity = hasattr(os, "sched_getaffinity")
    core_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    worker_count = min(max_workers, core_count)
    with limit_blas_threads(core_count // worker_count), ThreadPoolExecutor(worker_count) as pool:
        yield pool


def limit_blas_threads(limit: int) -> contextlib.AbstractContextManager:
    """Return a context in which every BLAS library uses at most `limit` threads."""
    blas = ThreadpoolController().select(user_api="blas")
    # A limit is process-wide. Libraries that already meet it are left alone, so that contexts which
    # overlap in time do not restore each other's limits.
    paths = [library["filepath"] for library in blas.info() if library["num_threads"] > limit]
    return blas.select(filepath=paths).limit(limits=limit)
