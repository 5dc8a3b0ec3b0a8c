"""Simulated held-out rows with known effects, which need no fit."""

import numpy as np
from scipy.special import softmax

from cmde_jax.causal.scores import OrthogonalScores
from cmde_jax.causal.study import read_study
from cmde_jax.evaluation import HeldOut
from cmde_jax.preprocessing.arguments import FitArguments


def simulate_held_out(seed, row_count=300, arm_count=2):
    """Return held-out rows whose predictions are the true effects, and their oracle scores.

    The arm with index `a` has the effect `a · (1 + x)`, where `x` is standard normal.
    """
    rng = np.random.default_rng(seed)
    arms = np.arange(arm_count)
    indices = np.arange(row_count)
    x = rng.normal(size=row_count)
    propensities = softmax(0.4 * np.outer(np.tanh(x), arms), axis=1)
    t = rng.multinomial(1, propensities).argmax(axis=1)
    effects = np.outer(1 + x, arms)
    y = x + effects[indices, t] + rng.normal(size=row_count)
    scores = OrthogonalScores.from_propensities(t, y, x[:, None] + effects, propensities)
    study = read_study(FitArguments(y, t, {"x": x}), None)
    arrays = scores.values, effects, np.tile(1.0 * arms, (row_count, 1)), np.ones(row_count)
    return HeldOut(study, indices, np.zeros_like(t), *arrays), scores
