"""The estimators: their arguments, their state, and the pipeline that fits them."""

from cmde_jax.estimators.cmde import CMDE
from cmde_jax.estimators.loading import load
from cmde_jax.estimators.sin import SIN

__all__ = ["CMDE", "SIN", "load"]
