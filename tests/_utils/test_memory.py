"""Memory limits from cgroups and rlimits."""

import subprocess
import sys

import psutil
import pytest

from cmde_jax._utils import memory
from tests.devices import TIMEOUT_SECONDS

MIB = 2**20


def write_cgroups(directory, monkeypatch, cgroup, mount, files):
    root, file_system = mount
    mount_point = str(directory / "sys fs").replace(" ", r"\040")
    contents = {f"sys fs/{name}": value for name, value in files.items()}
    contents["cgroup"] = f"3:cpu,cpuacct:/other\n{cgroup}"
    contents["mountinfo"] = (
        "1 0 8:1 / / rw - ext4 /dev/sda rw\n"
        f"2 1 0:2 {root} {mount_point} rw shared:1 - {file_system}"
    )
    for name, value in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{value}\n", "utf-8")
    monkeypatch.setattr(memory, "PROCESS_DIRECTORY", directory)
    monkeypatch.setattr(memory, "RUNTIME_BYTES", 0)


@pytest.mark.parametrize(
    ("cgroup", "mount", "files"),
    [
        pytest.param(
            "0::/",
            ("/", "cgroup2 cgroup2 rw"),
            {"memory.max": 100 * MIB, "memory.current": 40 * MIB},
            id="container_v2",
        ),
        pytest.param(
            "0::/slurm/job_1/step_0",
            ("/", "cgroup2 cgroup2 rw"),
            {
                "slurm/job_1/step_0/memory.max": "max",
                "slurm/job_1/memory.max": 100 * MIB,
                "slurm/job_1/memory.current": 90 * MIB,
                "slurm/job_1/memory.stat": f"active_file {20 * MIB}\ninactive_file {30 * MIB}",
                "slurm/job_2/memory.max": MIB,
            },
            id="slurm_v2_with_page_cache",
        ),
        pytest.param(
            "0::/user.slice/run.scope",
            ("/", "cgroup2 cgroup2 rw"),
            {
                "user.slice/run.scope/memory.max": 200 * MIB,
                "user.slice/run.scope/memory.high": 100 * MIB,
                "user.slice/run.scope/memory.current": 40 * MIB,
            },
            id="systemd_memory_high",
        ),
        pytest.param(
            "4:memory:/slurm/job_1/step_0\n0::/",
            ("/", "cgroup cgroup rw,memory"),
            {
                "slurm/job_1/step_0/memory.limit_in_bytes": 2**63 - 4096,
                "slurm/job_1/memory.limit_in_bytes": 100 * MIB,
                "slurm/job_1/memory.usage_in_bytes": 70 * MIB,
                "slurm/job_1/memory.stat": f"total_inactive_file {30 * MIB}",
            },
            id="slurm_v1",
        ),
        pytest.param(
            "4:memory:/docker/abc",
            ("/docker/abc", "cgroup cgroup rw,memory"),
            {
                "memory.limit_in_bytes": 2**63 - 4096,
                "memory.usage_in_bytes": 40 * MIB,
                "memory.stat": f"hierarchical_memory_limit {100 * MIB}",
            },
            id="container_v1_with_limit_above_mount",
        ),
    ],
)
def test_free_host_memory_respects_cgroup_limit(tmp_path, monkeypatch, cgroup, mount, files):
    write_cgroups(tmp_path, monkeypatch, cgroup, mount, files)
    assert memory.get_free_host_memory() == 60 * MIB


@pytest.mark.parametrize(("growth", "expected"), [(0, 0), (20 * MIB, 0), (200 * MIB, 60 * MIB)])
def test_free_host_memory_reserves_runtime_memory_once(tmp_path, monkeypatch, growth, expected):
    files = {"memory.max": 100 * MIB, "memory.current": 40 * MIB}
    write_cgroups(tmp_path, monkeypatch, "0::/", ("/", "cgroup2 cgroup2 rw"), files)
    resident_bytes = psutil.Process().memory_info().rss
    monkeypatch.setattr(memory, "RUNTIME_BYTES", 100 * MIB)
    monkeypatch.setattr(memory, "RESIDENT_BYTES_AT_IMPORT", resident_bytes - growth)
    assert memory.get_free_host_memory() == expected


def test_free_host_memory_works_without_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "PROCESS_DIRECTORY", tmp_path)
    assert memory.get_free_host_memory() > 100 * MIB


@pytest.mark.integration
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces these limits.")
@pytest.mark.parametrize(("resource", "usage"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_fit_is_refused_under_rlimit(resource, usage):
    program = f"""
import jax, numpy as np, psutil
from cmde_jax import CMDE

jax.devices()
process = psutil.Process()
process.rlimit(psutil.{resource}, (process.memory_info().{usage} + 9 * 10**8,) * 2)
x = np.random.default_rng(0).normal(size=(6000, 3))
CMDE(engine="exact").fit(x[:, 0], x[:, 1] > 0, X=x[:, 2:])
"""
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert "InputError" in result.stderr
    assert "GB are free" in result.stderr
