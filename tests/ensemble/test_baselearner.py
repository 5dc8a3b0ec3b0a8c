"""One baselearner: its outputs, its features and its gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.ensemble.baselearner import apply, compute_features, init
from cmde_jax.prior import Columns, Dense, Product, icm
from tests.ensemble.problems import KEY
from tests.problems import make_prior, make_query_rows

pytestmark = pytest.mark.usefixtures("float64")
PRODUCT = Product((Dense("erf", view=Columns(0, 1)), Dense("relu", view=Columns(1, 2))))


@pytest.mark.integration
def test_apply_matches_under_jit_and_is_linear_in_readout():
    prior = make_prior(0)
    row = make_query_rows()[0]
    weights = jax.jit(init, static_argnums=3)(KEY, prior, row, 4)
    outputs = jax.jit(apply)(prior, weights, row)
    assert_allclose(outputs, apply(prior, weights, row), atol=1e-10)
    features = jax.jit(compute_features)(prior, weights, jnp.stack([row, row]), jnp.eye(2))
    assert_allclose(outputs, weights.readout @ features, atol=1e-10)


@pytest.mark.integration
@pytest.mark.usefixtures("lenient_ranks", "stax")
@pytest.mark.parametrize("architecture", [Dense("gelu", 2), PRODUCT], ids=["deep", "product"])
def test_empirical_ntk_matches_analytic_ntk(architecture):
    prior = icm(architecture.with_width(128), jnp.array([[1.0], [0.5]]))
    x = make_query_rows()[:3]

    def compute_empirical_ntk(key):
        weights = init(key, prior, x[0])

        def compute_outputs(hidden, readout):
            updated = weights.replace(hidden=hidden, readout=readout)
            return jax.vmap(apply, (None, None, 0))(prior, updated, x).ravel()

        jacobian = jax.jacrev(compute_outputs, (0, 1))(weights.hidden, weights.readout)
        blocks = [leaf.reshape(6, -1) for leaf in jax.tree.leaves(jacobian)]
        return sum(block @ block.T for block in blocks)

    actual = jax.lax.map(compute_empirical_ntk, jax.random.split(KEY, 300)).mean(axis=0)
    expected = prior.tangents_kernel(x, x, "ntk").reshape(6, 6)
    assert np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)
