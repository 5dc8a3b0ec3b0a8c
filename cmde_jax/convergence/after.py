"""Convergence after training: the ensemble's effect against that of the exact posterior.

The CMDE paper does not claim this convergence.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jaxtyping import PRNGKeyArray
from scipy.linalg import solve

from cmde_jax.convergence.before import compute_tolerance
from cmde_jax.data.dataset import Observations, Rows
from cmde_jax.ensemble import Ensemble, init_ensemble, mirror, solve_readouts, train
from cmde_jax.ensemble.objectives import anchored_ntk, paper_risk
from cmde_jax.posterior import Normal
from cmde_jax.prior import Prior
from cmde_jax.prior.tangents import Limit

HEAD_COUNT = 32  # The number of posterior samples in a replicate of `READOUT`.


class Method(NamedTuple):
    """A training method, and the Gaussian process that its result is compared with.

    One call of `fit` trains one replicate: the smallest group of members that train together.

    Attributes:
        name: The label in the `method` column of `posterior_convergence`.
        limit: The kernel of the Gaussian process, "nngp" or "ntk".
        samples: The number of independent posterior samples in a replicate. It is None if the
            members are not posterior samples, so that no error can be predicted.
        fit: A function from a random key, a prior and observations to a trained replicate.
    """

    name: str
    limit: Limit
    samples: int | None
    fit: Callable[[PRNGKeyArray, Prior, Observations], Ensemble]


@jax.jit
def _fit_readout(key: PRNGKeyArray, prior: Prior, observed: Observations) -> Ensemble:
    member = init_ensemble(key, prior, observed.x, members=1, heads=HEAD_COUNT)
    return solve_readouts(member, observed)[0]


@jax.jit
def _fit_ntk(key: PRNGKeyArray, prior: Prior, observed: Observations) -> Ensemble:
    pair = mirror(init_ensemble(key, prior, observed.x, members=1, ntk=True))
    optimiser = optax.lbfgs(memory_size=40, linesearch=optax.scale_by_backtracking_linesearch(20))
    return train(key, pair, observed, objective=anchored_ntk, optimiser=optimiser, epochs=200)[0]


@jax.jit
def _fit_paper_risk(key: PRNGKeyArray, prior: Prior, observed: Observations) -> Ensemble:
    ensemble = init_ensemble(key, prior, observed.x, members=10)
    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, 500))
    return train(key, ensemble, observed, objective=paper_risk, optimiser=optimiser, epochs=500)[0]


READOUT = Method("read-out", "nngp", HEAD_COUNT, _fit_readout)
"""`solve_readouts`. A replicate is one member with 32 heads."""

NTK = Method("all layers", "ntk", 1, _fit_ntk)
"""L-BFGS on `anchored_ntk`. A replicate is one member and its antithetic copy."""

PAPER = Method("eq. 28", "nngp", None, _fit_paper_risk)
"""Adam on `paper_risk`. A replicate is ten members that train together, as in the paper."""


def posterior_convergence(
    key: PRNGKeyArray,
    prior: Prior,
    observed: Observations,
    x: Rows,
    *,
    method: Method,
    widths: Sequence[int],
    members: Sequence[int],
    reference: Prior | None = None,
) -> pd.DataFrame:
    """Compare trained ensembles with the exact posterior, on the effect of arm 1 against arm 0.

    When the noise is small, pass float64 arrays under `jax.enable_x64`.

    Args:
        key: The random key.
        prior: The prior from which the ensembles are sampled.
        observed: The training observations.
        x: The rows at which the effect is compared.
        method: The training method: `READOUT`, `NTK`, `PAPER` or a custom `Method`.
        widths: The hidden layer widths to check.
        members: The numbers of replicates of `method` to check.
        reference: The prior of the exact posterior. The default is `prior`.

    Returns:
        A table with one row for each `width` and `members`, and these further columns.

        - `method`: the name of the method.
        - `mean_gap`: the root mean square error of the effect's mean, in units of the exact
          posterior standard deviation.
        - `sd_gap`: the root mean square relative error of the effect's standard deviation.
        - `sd_ratio`: the mean ratio of that standard deviation to the exact one.
        - `predicted`: the expected `mean_gap` of the same number of exact samples. Their expected
          `sd_gap` is `predicted / √2`.
        - `passed`: whether both errors are within Monte Carlo error of their expected values. A
          narrow network may fail.
    """
    exact = exact_effect(reference or prior, observed, x, method.limit)
    std = np.sqrt(exact.variance)
    records = []
    for width, width_key in zip(widths, jax.random.split(key, len(widths)), strict=True):
        resized = prior.with_width(width)
        keys = jax.random.split(width_key, max(members))
        outputs = np.stack([method.fit(key, resized, observed).samples(x) for key in keys])
        for count in members:
            effects = (outputs[:count, ..., 1] - outputs[:count, ..., 0]).reshape(-1, len(x))
            mean_gap = np.sqrt(np.mean(((effects.mean(axis=0) - exact.mean) / std) ** 2))
            ratios = effects.std(axis=0) / std
            sd_gap = np.sqrt(np.mean((ratios - 1) ** 2))
            predicted = (count * method.samples) ** -0.5 if method.samples else np.nan
            records.append((method.name, width, count, mean_gap, sd_gap, ratios.mean(), predicted))
    columns = ["method", "width", "members", "mean_gap", "sd_gap", "sd_ratio", "predicted"]
    table = pd.DataFrame(records, columns=columns)
    bound = table.predicted * compute_tolerance(1)
    return table.assign(passed=(table.mean_gap <= bound) & (table.sd_gap <= bound / np.sqrt(2)))


def exact_effect(prior: Prior, observed: Observations, x: Rows, limit: Limit) -> Normal:
    """Compute the exact posterior of the effect of arm 1 against arm 0.

    It uses only neural-tangents and SciPy, so it is an independent reference for both engines.

    Args:
        prior: The prior over the latent function.
        observed: The training observations.
        x: The rows at which to compute the effect.
        limit: The kernel of the Gaussian process, "nngp" or "ntk".

    Returns:
        The mean and variance of the effect at each row of `x`.
    """
    n = len(observed.y)
    all_rows = jnp.vstack([observed.x, x])
    arms = np.eye(prior.arms)
    weights = np.vstack([arms[np.asarray(observed.t)], np.tile(arms[1] - arms[0], (len(x), 1))])
    kernel = np.asarray(prior.tangents_kernel(all_rows, all_rows, limit), np.float64)
    joint = np.einsum("na,namb,mb->nm", weights, kernel, weights)
    gain = solve(joint[:n, :n] + np.diag(observed.noise), joint[:n, n:], assume_a="pos")
    variance = np.diag(joint)[n:] - np.sum(gain * joint[:n, n:], axis=0)
    return Normal(jnp.asarray(np.asarray(observed.y) @ gain), jnp.asarray(variance))
