"""Encoded studies with known propensities, which need no fit."""

import numpy as np
from scipy.special import expit

from cmde_jax.causal.config import EstimationConfig
from cmde_jax.causal.identification import identify_study
from cmde_jax.causal.propensity import PropensityModel
from cmde_jax.causal.study import read_study
from cmde_jax.preprocessing.arguments import FitArguments

X = np.random.default_rng(0).uniform(-2, 2, size=(2000, 2))
PROPENSITY = expit(X[:, 0])


def make_study(true_propensity=PROPENSITY, noise=0.0, **design):
    rng = np.random.default_rng(1)
    t = rng.binomial(1, true_propensity)
    return read_study(FitArguments(rng.normal(X[:, 0] + t + noise), t, X, **design), None)


def make_identification(*arguments, **design):
    study = make_study(*arguments, **design)
    config = EstimationConfig()
    model = PropensityModel.fit(study, config, np.random.default_rng(0))
    return identify_study(study, model, config)
