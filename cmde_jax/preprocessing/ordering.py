"""Orders of rows and arms that depend on their values alone.

A fit draws random subsets of the rows. Drawing them in these orders makes the fit invariant to the
order of the input rows and to the choice of the control arm.
"""

import numpy as np

from cmde_jax._utils.batching import map_host_batches


def project_rows(x: np.ndarray) -> np.ndarray:
    """Return a fixed linear combination of the columns of `x`, which separates distinct rows."""
    coefficients = 1 + np.sqrt(np.arange(x.shape[1]) + np.pi) % 1
    return map_host_batches(lambda rows: np.sum(rows * coefficients, axis=1), x)


def order_rows(x: np.ndarray, *tie_breakers: np.ndarray) -> np.ndarray:
    """Return row indices in a pseudo-random order that does not depend on the order of the input.

    The rows are sorted by `project_rows(x)`, then by each of `tie_breakers` in turn, and the result
    is permuted with a fixed seed.
    """
    indices = np.lexsort((*reversed(tie_breakers), project_rows(x)))
    return indices[np.random.default_rng(0).permutation(len(indices))]


def order_arms(t: np.ndarray, *tie_breakers: np.ndarray) -> np.ndarray:
    """Return the arms of `t` by descending row count, then by ascending sums of `tie_breakers`.

    >>> order_arms(np.array([0, 1, 2, 2]), np.array([5.0, 3.0, 0.0, 0.0])).tolist()
    [2, 1, 0]
    """
    sums = [np.bincount(t, values) for values in reversed(tie_breakers)]
    return np.lexsort((*sums, -np.bincount(t)))
