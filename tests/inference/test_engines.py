"""The choice of an engine, and its use of several devices."""

import pytest
from numpy.testing import assert_allclose

from cmde_jax import InputError
from cmde_jax.inference import engines
from tests import devices


@pytest.mark.integration
def test_ensemble_engine_on_four_devices_matches_one_device(tmp_path):
    actual = devices.run_on_four_devices(tmp_path, process_count=1)
    devices.assert_core_results_match(actual)
    assert_allclose(actual["engine"], devices.compute_engine_results(), atol=2e-4)


def test_select_engine_rejects_exact_fit_that_exceeds_memory(monkeypatch):
    monkeypatch.setattr(engines, "get_free_memory", lambda: 10**9)
    assert engines.select_engine("exact", 1000, 2000, 32).name == "exact"
    with pytest.raises(InputError, match="raise the memory limit"):
        engines.select_engine("auto", 4000, 5000, 32)
    with pytest.raises(InputError, match=r"1\.0 GB are free\. Use the ensemble"):
        engines.select_engine("exact", 6000, 2000, 32)


@pytest.mark.parametrize(("row_count", "expected"), [(2000, "exact"), (2001, "ensemble")])
def test_select_engine_switches_after_the_limit(row_count, expected):
    assert engines.select_engine("auto", row_count, 2000, 32).name == expected
