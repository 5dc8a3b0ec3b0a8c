"""Sharding across devices and processes."""

import jax
import pytest

from cmde_jax.ensemble import device_mesh
from tests import devices


@pytest.mark.integration
def test_device_mesh_across_two_processes_matches_one_device(tmp_path):
    devices.assert_core_results_match(devices.run_on_four_devices(tmp_path, process_count=2))


@pytest.mark.parametrize("members", [0, 2])
def test_device_mesh_rejects_members_that_do_not_divide_devices(members):
    with pytest.raises(ValueError, match="members must divide"):
        device_mesh(members, jax.devices()[:1])
