"""The command line's persistent compilation cache. This module does not import JAX.

JAX's own size limit reads the metadata of every entry on every write, and fails permanently once
an entry lacks its access-time file. The default directory is therefore pruned here, once per run.
"""

import contextlib
import glob
import os
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

DIRECTORY_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
MAX_SIZE_VARIABLE = "JAX_COMPILATION_CACHE_MAX_SIZE"
DEFAULT_MAX_BYTES = 256 * 2**20
ENTRY_SUFFIX = "-cache"
ENTRY_ERROR_PATTERN = r"Error (?:reading|writing) persistent compilation cache entry for '(.*?)'"


@contextlib.contextmanager
def use_compilation_cache() -> Iterator[None]:
    """Enable the cache, replace its unreadable entries, and prune it on exit.

    JAX reads its environment variables on import, so a program that has already imported it keeps
    its settings. A directory that the user chose may serve other programs, and is not pruned.
    """
    with contextlib.ExitStack() as stack, warnings.catch_warnings():
        if DIRECTORY_VARIABLE not in os.environ and "jax" not in sys.modules:
            directory = platformdirs.user_cache_path("cmde_jax", appauthor=False) / "jax"
            with contextlib.suppress(OSError):  # Without the directory, runs are only slower.
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                os.environ[DIRECTORY_VARIABLE] = str(directory)
                os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
                max_bytes = int(os.environ.pop(MAX_SIZE_VARIABLE, DEFAULT_MAX_BYTES))
                if max_bytes >= 0:  # As in JAX, -1 means no limit.
                    stack.callback(prune_cache, directory, max_bytes)
        if os.environ.get(DIRECTORY_VARIABLE):
            _install_repair_hook(Path(os.environ[DIRECTORY_VARIABLE]))
        yield


def prune_cache(directory: Path, max_bytes: int) -> None:
    """Remove the least recently used entries of `directory` until the rest fit in `max_bytes`."""
    entries = []
    for path in directory.glob(f"*{ENTRY_SUFFIX}"):
        with contextlib.suppress(OSError):  # A concurrent run may have removed it.
            status = path.stat()
            entries.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    retained_bytes = 0
    for _, size, path in sorted(entries, reverse=True):
        if retained_bytes + size <= max_bytes:
            retained_bytes += size
        else:
            with contextlib.suppress(OSError):
                path.unlink()


def _install_repair_hook(directory: Path) -> None:
    """Remove a function's entries from `directory` when JAX warns that one of them is unusable.

    JAX never overwrites an entry. It warns before it recompiles, so the same run writes a new one.
    """
    show_warning = warnings.showwarning

    def handle_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        if match := re.match(ENTRY_ERROR_PATTERN, str(message)):
            for path in directory.glob(f"{glob.escape(match[1])}-*{ENTRY_SUFFIX}"):
                with contextlib.suppress(OSError):
                    path.unlink()
        else:
            show_warning(message, *args, **kwargs)

    warnings.filterwarnings("always", ENTRY_ERROR_PATTERN)
    warnings.showwarning = handle_warning
