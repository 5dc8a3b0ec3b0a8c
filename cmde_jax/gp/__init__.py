"""The exact engine: the infinite-width Gaussian process, and the tuning of its hyperparameters."""

from cmde_jax.gp.exact import ExactPosterior, condition
from cmde_jax.gp.objectives import cmgp_risk, negative_log_evidence
from cmde_jax.gp.tuning import tune

__all__ = ["ExactPosterior", "cmgp_risk", "condition", "negative_log_evidence", "tune"]
