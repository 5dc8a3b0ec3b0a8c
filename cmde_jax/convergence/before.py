"""Convergence before training: the ensemble's covariance against the analytic kernel.

This is Theorem 3.1 of the CMDE paper.
"""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.stats import chi2

from cmde_jax.ensemble.baselearner import apply, compute_features, init
from cmde_jax.prior import Prior

CONFIDENCE_LEVEL = 0.999
MEMBER_BATCH_SIZE = 32  # It bounds the memory of sampling. It must be even, to split in half.


def prior_convergence(
    key: PRNGKeyArray,
    prior: Prior,
    x: Float[Array, "rows columns"],
    *,
    widths: Sequence[int],
    members: Sequence[int],
    repeats: int = 4,
    reference: Prior | None = None,
) -> pd.DataFrame:
    """Compare the covariance of untrained ensembles with the NNGP kernel `K`.

    Args:
        key: The random key.
        prior: The prior from which the ensembles are sampled.
        x: The rows at which the covariance is compared, over all arms.
        widths: The hidden layer widths to check.
        members: The member counts to check.
        repeats: The minimum number of disjoint ensembles for each member count.
        reference: The prior that defines `K`. The default is `prior`.

    Returns:
        A table with one row for each `width` and `members`, and these further columns. Errors are
        relative, in the Frobenius norm.

        - `error`: the error of the members' covariance, as a root mean square over the ensembles.
        - `predicted`: the Monte Carlo error `√(Σ (Kᵢᵢ Kⱼⱼ + Kᵢⱼ²) / members)` of Gaussian outputs.
        - `limit`: the 99.9% quantile of `error`, plus the order of a deep network's bias.
        - `bias`: the error that would remain with infinitely many members of this width.
        - `kurtosis`: the excess kurtosis of the outputs, which is zero for a Gaussian process.
        - `passed`: whether `error` is at most `limit`.
    """
    kernel = np.asarray((reference or prior).tangents_kernel(x, x, "nngp"), np.float64)
    kernel = kernel.reshape(len(x) * prior.arms, -1)
    norm = np.linalg.norm(kernel)
    pool_size = max(members) * repeats
    records = []
    for width, width_key in zip(widths, jax.random.split(key, len(widths)), strict=True):
        resized = prior.with_width(width)
        samples = _sample_members(width_key, resized, x, pool_size)
        outputs, covariances, variances = map(np.asarray, samples)
        # The inner product of two independent errors is an unbiased estimate of the squared bias.
        bias = np.sqrt(max(np.vdot(covariances[0] - kernel, covariances[1] - kernel), 0)) / norm
        kurtosis = np.mean(3 * variances.var(axis=0) / variances.mean(axis=0) ** 2)
        bias_order = max(component.bias_order for component in resized.components)
        for count in members:
            ensembles = outputs[: pool_size - pool_size % count].reshape(-1, count, len(kernel))
            errors = np.array([np.linalg.norm(f.T @ f / count - kernel) for f in ensembles]) / norm
            predicted = np.sqrt((np.trace(kernel) ** 2 / norm**2 + 1) / count)
            limit = predicted * np.sqrt(1 + kurtosis) * compute_tolerance(len(errors)) + bias_order
            rms_error = np.sqrt(np.mean(errors**2))
            records.append((width, count, rms_error, predicted, limit, bias, kurtosis))
    columns = ["width", "members", "error", "predicted", "limit", "bias", "kurtosis"]
    return pd.DataFrame(records, columns=columns).assign(passed=lambda t: t.error <= t.limit)


def slope(table: pd.DataFrame) -> float:
    """Estimate the rate of convergence in the member count, at the largest width.

    Args:
        table: A result of `prior_convergence` with at least two member counts.

    Returns:
        The least-squares slope of `log(error)` against `log(members)`. Theory predicts −1/2.

    Examples:
        >>> round(slope(pd.DataFrame({"width": 8, "members": [1, 100], "error": [1.0, 0.1]})), 6)
        -0.5
    """
    widest = table[table.width == table.width.max()]
    return float(np.polyfit(np.log(widest.members), np.log(widest.error), 1)[0])


def compute_tolerance(error_count: int) -> float:
    """Return the `CONFIDENCE_LEVEL` quantile of the RMS of `error_count` standard normal errors."""
    return float(np.sqrt(chi2.ppf(CONFIDENCE_LEVEL, error_count) / error_count))


@functools.partial(jax.jit, static_argnames="member_count")
def _sample_members(
    key: PRNGKeyArray, prior: Prior, x: Float[Array, "rows columns"], member_count: int
) -> tuple[Float[Array, "members k"], Float[Array, "2 k k"], Float[Array, "members k"]]:
    """Return the members' outputs, two independent covariance estimates, and their variances.

    A member is Gaussian given its hidden layers, so the covariances and variances integrate over
    the read-out exactly.
    """

    def sample_member(key: PRNGKeyArray) -> tuple[Array, Array]:
        weights = init(key, prior, x[0])
        outputs = jax.vmap(apply, (None, None, 0))(prior, weights, x).ravel()
        arms = jnp.tile(jnp.eye(prior.arms, dtype=x.dtype), (len(x), 1))
        phi = compute_features(prior, weights, jnp.repeat(x, prior.arms, axis=0), arms)
        return outputs, jnp.matmul(phi.T, phi, precision="highest")

    def sample_batch(sums: Array, keys: Array) -> tuple[Array, list[Array]]:
        outputs, grams = jax.vmap(sample_member)(keys)
        half_means = grams.reshape(2, -1, *grams.shape[1:]).mean(axis=1)
        return sums + half_means, [outputs, jnp.diagonal(grams, axis1=1, axis2=2)]

    size = len(x) * prior.arms
    batch_count = math.ceil(member_count / MEMBER_BATCH_SIZE)
    keys = jax.random.split(key, (batch_count, MEMBER_BATCH_SIZE))
    sums, stacks = jax.lax.scan(sample_batch, jnp.zeros((2, size, size), x.dtype), keys)
    outputs, variances = (stack.reshape(-1, size)[:member_count] for stack in stacks)
    return outputs, sums / batch_count, variances
