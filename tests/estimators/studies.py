"""Simulated studies whose shapes are shared between tests, and with `tests.regression.cases`.

Each new combination of padded size, arm count, outcome type and engine costs 10 to 20 seconds of
compilation, and a further fit of the same shape costs about 2 seconds. `SIN` also compiles for each
column count. Tests therefore use `ROW_COUNT` rows, of `clinic` or of 4 or 6 normal columns.
"""

import functools
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from cmde_jax import CMDE, OverlapWarning
from cmde_jax.data.simulate import clinic

ROW_COUNT = 300


def draw_covariates(rng, columns="abcdef", row_count=ROW_COUNT):
    """Return a table with a standard normal column for each letter of `columns`."""
    return pd.DataFrame(rng.normal(size=(row_count, len(columns))), columns=list(columns))


def add_sites(table, site_count):
    """Return `table` with a text column of equally frequent sites, which encodes as 2 columns."""
    return table.assign(site=[f"site {row % site_count}" for row in range(len(table))])


def compute_clinic_score_variance(table):
    """Return each row's variance of the doubly robust score in `clinic`, given true nuisances."""
    propensity = expit(0.5 * (table.severity.to_numpy() - 4))
    return 3.0**2 / (propensity * (1 - propensity))


@functools.cache
def fit_clinic(seed, engine):
    """Return a `clinic` study and its fitted estimator, which callers must not modify."""
    study = clinic(ROW_COUNT, seed=seed)
    with warnings.catch_warnings(action="ignore", category=OverlapWarning):
        return study, CMDE(engine=engine).fit(study.Y, study.T, X=study.X)


def simulate_trial(seed):
    """Return `X`, `T`, unit noise and `Y` of a randomised trial whose effect is `1 + 2 * X.c`."""
    rng = np.random.default_rng(seed)
    X = draw_covariates(rng)
    T = rng.permutation(ROW_COUNT) % 2
    noise = rng.normal(size=ROW_COUNT)
    return X, T, noise, (X.a + T * (1 + 2 * X.c) + noise).to_numpy()


@functools.cache
def fit_trial(seed):
    """Return the estimator fitted to `simulate_trial(seed)`, which callers must not modify."""
    X, T, _, Y = simulate_trial(seed)
    return CMDE().fit(Y, T, X=X)
