"""Simulated rows, and a compiled round of `fit_noise` and `compute_sites`."""

import jax
import jax.numpy as jnp
import numpy as np

from cmde_jax.data import Dataset
from cmde_jax.posterior import Normal

ROW_COUNT = 2000


def make_design(seed, row_count=ROW_COUNT):
    """Return a generator, covariates with a constant and a rare column, and alternating arms."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 8)).astype(np.float32)
    x[:, 6] = 0.7
    x[:, 7] = 30 * (np.arange(row_count) < 2)
    return rng, x, np.arange(row_count) % 2


def make_rows(x, t, y, mean=0.0, variance=0.0, weights=1.0):
    """Return the arguments of `fit_noise`."""
    y, mean, variance, weights = (
        jnp.asarray(np.full(len(t), value, float)) for value in (y, mean, variance, weights)
    )
    return Dataset(jnp.asarray(x), jnp.asarray(t), y), Normal(mean, variance), weights


@jax.jit
def fit_sites(likelihood, data, cavity, weights):
    """Return the fitted likelihood and its sites."""
    likelihood = likelihood.fit_noise(data, cavity, weights)
    return likelihood, likelihood.compute_sites(data, cavity)


def run_sweeps(likelihood, x, t, y, groups, sweep_count=8, prior_variance=4.0):
    """Fit an independent latent value for each group, from a constant cavity.

    Returns the fitted likelihood, and each group's posterior mean and variance.
    """
    cavity = likelihood.link(y.mean()[None]), 0.2
    for _ in range(sweep_count):
        likelihood, sites = fit_sites(likelihood, *make_rows(x, t, y, *cavity))
        precisions, scores = np.asarray(1 / sites.noise), np.asarray(sites.y / sites.noise)
        precision = 1 / prior_variance + np.bincount(groups, precisions)
        score = np.bincount(groups, scores)
        variance = 1 / (precision[groups] - precisions)
        cavity = (score[groups] - scores) * variance, variance
    return likelihood, score / precision, 1 / precision
