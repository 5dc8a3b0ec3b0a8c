"""The persistent compilation cache."""

import os

import pytest

from cmde_jax.cli.compilation_cache import prune_cache
from tests.cli.helpers import run_stub_command


@pytest.mark.integration
def test_compilation_cache_replaces_truncated_entry_and_stays_bounded(tmp_path):
    body = "import jax; jax.jit(lambda x: x + 1)(1.0)"
    run_stub_command(body, tmp_path)
    [entry] = tmp_path.rglob("*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    oversized_entry = entry.with_name("jit_other-0-cache")
    with oversized_entry.open("wb") as file:
        file.truncate(2**29)
    assert b"cache" not in run_stub_command(body, tmp_path).stderr
    assert entry.stat().st_size > 100
    assert not oversized_entry.exists()


def test_prune_cache_removes_least_recently_used_entries(tmp_path):
    for name, access_time in {"a-cache": 30, "b-cache": 10, "c-cache": 20, "notes": 0}.items():
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (access_time, 0))
    prune_cache(tmp_path, max_bytes=250)
    assert {path.name for path in tmp_path.iterdir()} == {"a-cache", "c-cache", "notes"}
