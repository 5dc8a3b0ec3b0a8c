"""Models of every format still open, and predict the same whatever the defaults become."""

import dataclasses
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax import load
from cmde_jax.io.schema import SCHEMAS
from tests.io.models import DIRECTORY, make_queries

pytestmark = pytest.mark.integration
# These number the cases of an enumeration or of the file format, or size a batch or a pool.
UNTUNABLE = ("LINE", "HINGE", "ABOVE", "BELOW", "SIGN", "VERSION", "BATCH_SIZE", "WORKER_COUNT")


def assert_intervals_match(estimator, name):
    bounds = np.transpose(estimator.effect_interval(**make_queries()[name]))
    assert_allclose(bounds, np.loadtxt(DIRECTORY / f"{name}.txt"), atol=2e-3)


def retune_defaults(monkeypatch):
    """Change every numeric constant of the package, and every numeric default of a saved type."""
    for module_name, module in list(sys.modules.items()):
        for name, value in vars(module).items() if module_name.startswith("cmde_jax") else ():
            if name.isupper() and type(value) in (int, float) and not name.endswith(UNTUNABLE):
                monkeypatch.setattr(module, name, 2 * value)
    for schema in SCHEMAS.values():
        if dataclasses.is_dataclass(schema.type) and (old := schema.type.__init__.__defaults__):
            new = tuple(2 * value if type(value) in (int, float) else value for value in old)
            if not schema.type.__module__.startswith("cmde_jax.prior"):  # These are public API.
                monkeypatch.setattr(schema.type.__init__, "__defaults__", new)


@pytest.mark.parametrize("name", make_queries())
def test_load_reproduces_the_stored_intervals_after_the_defaults_change(name, monkeypatch):
    retune_defaults(monkeypatch)
    assert_intervals_match(load(DIRECTORY / f"{name}.npz"), name)


@pytest.mark.parametrize("name", make_queries())
def test_save_of_a_migrated_model_keeps_its_intervals(name, tmp_path):
    load(DIRECTORY / f"{name}.npz").save(tmp_path / "model.npz")
    assert_intervals_match(load(tmp_path / "model.npz"), name)
