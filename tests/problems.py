"""Small random problems for the tests of the core. Fixed shapes let tests share compiled code."""

import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st

from cmde_jax.data import Dataset
from cmde_jax.prior import Dense, Scaled, icm, lmc

seeds = st.integers(0, 2**31 - 1)


def make_prior(seed, arm_count=2, width=16):
    """Return an LMC with a deep, a cosine and a linear component, over two covariates."""
    rng = np.random.default_rng(seed)
    scaled = Scaled(jnp.asarray(rng.uniform(0.5, 2, 2)))
    architectures = Dense("relu", 2, width), Dense("cosine", 1, width, view=scaled), Dense(depth=0)
    mixings = map(jnp.asarray, rng.normal(size=(3, arm_count, 2)))
    return lmc(*map(icm, architectures, mixings))


def make_dataset(seed, arm_count=2, row_count=20):
    """Return a dataset with two covariates, balanced arms and a heterogeneous effect."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 2))
    t = rng.permutation(row_count) % arm_count
    y = np.sin(x[:, 0]) + t * (1 + x[:, 1]) + 0.3 * rng.normal(size=row_count)
    return Dataset(jnp.asarray(x), jnp.asarray(t), jnp.asarray(y))


def make_observations(seed, arm_count=2, row_count=20):
    """Return the result of `make_dataset` with a different noise variance in each row."""
    noise = np.random.default_rng(seed).uniform(0.05, 0.3, row_count)
    return make_dataset(seed, arm_count, row_count).with_noise(jnp.asarray(noise))


def make_query_rows():
    """Return five rows of covariates that are in no training set."""
    return make_dataset(99, row_count=5).x
