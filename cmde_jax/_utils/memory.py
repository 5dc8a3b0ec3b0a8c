"""The memory available to this process, for rejecting a computation before it runs out."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import jax
import pandas as pd
import psutil

PROCESS_DIRECTORY = Path("/proc/self")
# The compiler, its threads and the compiled code grow by about this much during the first fit.
RUNTIME_BYTES = 400 * 2**20
# Rlimits also count thread stacks and allocator arenas that are mapped but never resident.
UNTOUCHED_MAPPING_BYTES = 200 * 2**20
RESIDENT_BYTES_AT_IMPORT = psutil.Process().memory_info().rss


class CgroupFiles(NamedTuple):
    """A cgroup version's limit files, usage file, and `memory.stat` keys for the page cache."""

    limits: tuple[str, ...]
    usage: str
    cache_keys: tuple[str, ...]


# The keys are file system types. Above `memory.high` the kernel throttles a process severely.
CGROUP_FILES = {
    "cgroup2": CgroupFiles(
        ("memory.max", "memory.high"),
        "memory.current",
        ("active_file", "inactive_file", "slab_reclaimable"),
    ),
    "cgroup": CgroupFiles(
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def get_free_memory() -> int:
    """Return the bytes available on the first local device, or on the host if that is a CPU."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"] - stats["bytes_in_use"]
    return get_free_host_memory()


def get_free_host_memory() -> int:
    """Return the bytes available for arrays under physical memory, cgroups and rlimits.

    The part of `RUNTIME_BYTES` that this process has not yet allocated is not available.
    """
    headrooms = [*_get_rlimit_headrooms(), *_get_cgroup_headrooms()]
    growth = max(psutil.Process().memory_info().rss - RESIDENT_BYTES_AT_IMPORT, 0)
    reserved = max(RUNTIME_BYTES - growth, 0)
    return max(min([psutil.virtual_memory().available, *headrooms]) - reserved, 0)


def _get_rlimit_headrooms() -> Iterator[int]:
    """Yield the bytes left under `ulimit -v` and `ulimit -d`, which only Linux enforces."""
    if sys.platform != "linux":
        return
    process = psutil.Process()
    for resource, usage_field in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
        soft_limit, _ = process.rlimit(resource)
        if soft_limit != psutil.RLIM_INFINITY:
            # Start JAX's backend and pandas' Arrow allocator. Each maps up to 1 GiB on first use.
            jax.local_devices()
            pd.Series(["text"])
            yield soft_limit - getattr(process.memory_info(), usage_field) - UNTOUCHED_MAPPING_BYTES


def _get_cgroup_headrooms() -> Iterator[int]:
    """Yield the bytes left under each limit of this process's cgroups and their ancestors."""
    for directory, files in _find_cgroup_directories():
        limits = [_read_integer(directory / name) for name in files.limits]
        stats = dict(line.split() for line in _read_lines(directory / "memory.stat"))
        if "hierarchical_memory_limit" in stats:  # Version 1: includes ancestors above the mount.
            limits.append(int(stats["hierarchical_memory_limit"]))
        usage = _read_integer(directory / files.usage)
        if usage is None:
            usage = psutil.Process().memory_info().rss
        reclaimable = sum(int(stats.get(key, 0)) for key in files.cache_keys)
        yield from (limit - max(usage - reclaimable, 0) for limit in limits if limit is not None)


def _find_cgroup_directories() -> Iterator[tuple[Path, CgroupFiles]]:
    """Yield the directories of this process's memory cgroups, and of their mounted ancestors."""
    cgroup_paths = {}
    for line in _read_lines(PROCESS_DIRECTORY / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            cgroup_paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read_lines(PROCESS_DIRECTORY / "mountinfo"):
        mount_fields, _, file_system_fields = line.partition(" - ")
        file_system, *_, options = file_system_fields.split(" ")
        has_memory_controller = file_system == "cgroup2" or "memory" in options.split(",")
        if file_system not in cgroup_paths or not has_memory_controller:
            continue
        root, mount_point = map(_unescape_mount_path, mount_fields.split(" ")[3:5])
        # A container may see only the mount's own cgroup.
        cgroup = cgroup_paths[file_system]
        relative_path = cgroup.relative_to(root) if cgroup.is_relative_to(root) else PurePosixPath()
        for ancestor in (relative_path, *relative_path.parents):
            yield Path(mount_point, ancestor), CGROUP_FILES[file_system]


def _unescape_mount_path(path: str) -> str:
    """Decode the octal escapes with which `mountinfo` writes whitespace in `path`."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _read_integer(path: Path) -> int | None:
    """Return the integer in the file `path`, or None if the file is absent or holds "max"."""
    lines = _read_lines(path)
    return int(lines[0]) if lines and lines[0].isdigit() else None


def _read_lines(path: Path) -> list[str]:
    """Return the lines of the file `path`, or no lines if it cannot be read."""
    try:
        return path.read_text("utf-8", "surrogateescape").splitlines()
    except OSError:
        return []
