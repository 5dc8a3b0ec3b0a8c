"""Access to the optional dependency neural-tangents on current versions of JAX."""

import importlib.util
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal

import jax
from jaxtyping import Array, Float, PyTree

StaxLayer = tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]
Limit = Literal["nngp", "ntk"]
INSTALL_COMMAND = "pip install --no-deps neural-tangents==0.6.5 frozendict"


def load_stax() -> ModuleType:
    """Import and return `neural_tangents.stax`, without running the package's `__init__`.

    That file imports TensorFlow, and parts of JAX that have been removed. The analytic kernels
    need neither.
    """
    if sys.modules.get("neural_tangents") is None:
        spec = importlib.util.find_spec("neural_tangents")
        if spec is None or importlib.util.find_spec("frozendict") is None:
            raise ModuleNotFoundError(f"neural-tangents is not installed. Run: {INSTALL_COMMAND}")
        sys.modules["neural_tangents"] = importlib.util.module_from_spec(spec)
    return importlib.import_module("neural_tangents.stax")


def compute_stax_kernel(
    build_layer: Callable[[], StaxLayer], u: PyTree, v: PyTree, limit: Limit, **options: bool
) -> Float[Array, "rows other_rows ..."]:
    """Return the kernel of `build_layer()` between `u` and `v`, at full precision on any device."""
    with warnings.catch_warnings(), jax.default_matmul_precision("highest"):
        # These ask for enough quadrature nodes and for independent branches. Both conditions hold.
        warnings.filterwarnings("ignore", "Numerical Activation Layer|`FanIn` layers assume")
        _, _, kernel_fn = build_layer()
        return kernel_fn(u, v, limit, **options)
