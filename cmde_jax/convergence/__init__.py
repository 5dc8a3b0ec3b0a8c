"""Checks that an ensemble converges to its Gaussian process, as computed by neural-tangents."""

from cmde_jax.convergence.after import NTK, PAPER, READOUT, Method, posterior_convergence
from cmde_jax.convergence.before import prior_convergence, slope

__all__ = [
    "NTK",
    "PAPER",
    "READOUT",
    "Method",
    "posterior_convergence",
    "prior_convergence",
    "slope",
]
