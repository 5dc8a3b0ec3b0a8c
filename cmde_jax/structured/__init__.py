"""Structured Intervention Networks (Kaddour, Zhu, Liu, Kusner and Silva, 2021)."""

from cmde_jax.structured.robinson import Networks, Robinson, Roles, outputs
from cmde_jax.structured.stages import Schedule, fit_effects, fit_mean, init_robinson

__all__ = [
    "Networks",
    "Robinson",
    "Roles",
    "Schedule",
    "fit_effects",
    "fit_mean",
    "init_robinson",
    "outputs",
]
