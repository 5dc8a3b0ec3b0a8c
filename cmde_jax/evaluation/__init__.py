"""Validation, heterogeneity, sensitivity and policies, for data with unknown true effects."""

from cmde_jax.evaluation.diagnostics import balance, overlap, sensitivity
from cmde_jax.evaluation.goals import Goal
from cmde_jax.evaluation.heterogeneity import effect_curve, importance, projection, subgroups
from cmde_jax.evaluation.holdout import HeldOut, held_out
from cmde_jax.evaluation.policies import FittedPolicy, allocate_budget, fit_policy, policy
from cmde_jax.evaluation.trees import PolicyTree, policy_tree
from cmde_jax.evaluation.validation import (
    calibration,
    heterogeneity_tests,
    losses,
    policy_values,
    uplift_curve,
)

__all__ = [
    "FittedPolicy",
    "Goal",
    "HeldOut",
    "PolicyTree",
    "allocate_budget",
    "balance",
    "calibration",
    "effect_curve",
    "fit_policy",
    "held_out",
    "heterogeneity_tests",
    "importance",
    "losses",
    "overlap",
    "policy",
    "policy_tree",
    "policy_values",
    "projection",
    "sensitivity",
    "subgroups",
    "uplift_curve",
]
