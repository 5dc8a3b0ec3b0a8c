"""Who benefits from a treatment, by how much, and how sure that is."""

import importlib
from typing import TYPE_CHECKING, Any

from cmde_jax._version import __version__ as __version__
from cmde_jax.errors import InputError, InputWarning, OverlapWarning

if TYPE_CHECKING:
    from cmde_jax.estimators import CMDE, SIN, load

__all__ = ["CMDE", "SIN", "InputError", "InputWarning", "OverlapWarning", "load"]


def __getattr__(name: str) -> Any:
    """Import the estimators on first use, so that `cmde --help` does not wait for JAX."""
    if name in __all__:
        return getattr(importlib.import_module("cmde_jax.estimators"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    """List the public names, including those that are imported on first use."""
    return [*__all__, "__version__"]
