"""A small ensemble that the tests of this package share, so that it is compiled once."""

import jax
import jax.numpy as jnp

from cmde_jax.ensemble import Batch, init_ensemble
from cmde_jax.prior import Dense, icm, three_networks
from tests.problems import make_query_rows

KEY = jax.random.key(0)


def make_ensemble(**options):
    """Return three untrained members. `options` are passed to `init_ensemble`."""
    prior = icm(Dense("erf", width=16), three_networks(0.5, 0.5, 1.0))
    return init_ensemble(KEY, prior, make_query_rows(), members=3, **options)


def make_full_batch(observed):
    """Return a batch that holds all of `observed`."""
    return Batch(observed, jnp.arange(len(observed.y)), len(observed.y))
