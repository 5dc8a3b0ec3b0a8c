"""Settings for all tests and doctests: shape annotations are checked, and rank promotion raises."""

import contextlib

import jax
import pytest
from hypothesis import settings
from jaxtyping import install_import_hook

import tests.typecheck  # noqa: F401

# The packages and modules whose jaxtyping annotations are checked at run time.
TYPECHECKED = [
    "prior",
    "posterior",
    "likelihood",
    "gp",
    "ensemble",
    "models.experts",
    "inference.experts",
    "structured",
]
install_import_hook([f"cmde_jax.{name}" for name in TYPECHECKED], "tests.typecheck.check_types")

jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=10, database=None)
settings.load_profile("seeded")


@pytest.fixture
def float64():
    """Enable 64-bit types for the duration of a test."""
    with jax.enable_x64(True):
        yield


@pytest.fixture
def lenient_ranks():
    """Allow rank promotion, which neural-tangents, GPJax and optax's L-BFGS rely on."""
    with jax.numpy_rank_promotion("allow"):
        yield


@pytest.fixture(scope="session")
def stax():
    """Return `neural_tangents.stax`, or skip the test if neural-tangents is not installed.

    `load_stax` runs first because a plain import executes the package's `__init__`, which needs
    TensorFlow, and would skip the test even when neural-tangents is installed.
    """
    from cmde_jax.prior.tangents import load_stax  # Must follow `install_import_hook`.

    with contextlib.suppress(ModuleNotFoundError):
        load_stax()
    return pytest.importorskip("neural_tangents.stax")
