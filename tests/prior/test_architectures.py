"""The closed-form kernels against neural-tangents and quadrature."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose

from cmde_jax.prior import Columns, Dense, Product, Scaled
from cmde_jax.prior.activations import ACTIVATIONS
from cmde_jax.prior.tangents import compute_stax_kernel
from tests.problems import make_dataset, make_query_rows

pytestmark = pytest.mark.usefixtures("float64", "lenient_ranks")


def compute_reference_kernel(architecture, x1, x2):
    return architecture.tangents_kernel(x1, x2, "nngp")


@pytest.mark.usefixtures("stax")
@pytest.mark.parametrize("depth", [1, pytest.param(3, marks=pytest.mark.integration)])
@pytest.mark.parametrize("activation", ["relu", "erf", "gelu", "cosine"])
def test_dense_kernel_and_gradient_match_neural_tangents(activation, depth):
    architecture = Dense(activation, depth, 8, 1.3, 0.4, Scaled(jnp.array([0.7, 1.5])))
    x1 = make_query_rows()
    x2 = jnp.vstack([x1[:2], make_dataset(1, row_count=3).x])  # Two rows are also in `x1`.

    def compute_value_and_gradient(kernel_fn):
        def loss_fn(architecture, x):
            return jnp.sum(jnp.cos(kernel_fn(architecture, x, x2)) + kernel_fn(architecture, x, x))

        evaluate = jax.jit(lambda a, x: (kernel_fn(a, x, x2), jax.grad(loss_fn, (0, 1))(a, x)))
        return jax.tree.leaves(evaluate(architecture, x1))

    results = map(compute_value_and_gradient, (Dense.kernel, compute_reference_kernel))
    for actual, expected in zip(*results, strict=True):
        assert_allclose(actual, expected, rtol=0, atol=1e-6, equal_nan=False)


@pytest.mark.usefixtures("stax")
@pytest.mark.parametrize("activation", ["tanh", "softplus"])
def test_dense_kernel_without_closed_form_matches_quadrature(activation):
    x = make_query_rows()[:2]
    architecture = Dense(activation, bias_std=0.3)
    lower = np.linalg.cholesky(x @ x.T / 2 + 0.09)
    nodes, weights = hermegauss(120)
    u, v = np.tensordot(lower, np.meshgrid(nodes, nodes), 1)
    phi = ACTIVATIONS[activation].function
    expected = weights @ (phi(u) * phi(v)) @ weights / (2 * np.pi) + 0.09
    assert_allclose(jax.jit(Dense.kernel)(architecture, x, x)[0, 1], expected, atol=1e-6)
    gradient = jax.jit(jax.grad(lambda x: architecture.kernel(x, x).sum()))(x)
    assert np.isfinite(gradient).all()


def test_relu_kernel_gradient_is_zero_at_origin():
    compute_gradient = jax.jit(jax.grad(lambda x: Dense("relu", bias_std=0.0).kernel(x, x).sum()))
    assert_allclose(compute_gradient(jnp.zeros((2, 2))), 0)


def test_product_kernels_match_neural_tangents(stax):
    product = Product((Dense("relu", view=Columns(0, 1)), Dense("erf", 2, view=Columns(1, 2))))

    def build_reference():
        factors = stax.parallel(*(factor.stax_layer() for factor in product.factors))
        return stax.serial(factors, stax.FanInProd(), stax.Dense(1, W_std=1.0))

    @jax.jit
    def compute_kernels(x):
        u = product.inputs(x)
        expected = [compute_stax_kernel(build_reference, u, u, limit) for limit in ("nngp", "ntk")]
        return [product.kernel(x, x), product.tangents_kernel(x, x, "ntk")], expected

    assert_allclose(*compute_kernels(make_query_rows()), atol=1e-6)


@pytest.mark.parametrize(
    ("fields", "message"), [({"activation": "swish"}, "one of relu"), ({"depth": -1}, "depth >= 0")]
)
def test_dense_rejects_invalid_fields(fields, message):
    with pytest.raises(ValueError, match=message):
        Dense(**fields)


def test_tangents_kernel_without_neural_tangents_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "neural_tangents", None)
    with pytest.raises(ModuleNotFoundError, match="pip install --no-deps neural-tangents"):
        Dense().tangents_kernel(make_query_rows(), make_query_rows(), "nngp")
