"""The polynomial approximations against NumPy, in float32."""

import jax
import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose

from cmde_jax.prior.trigonometry import arctan2, cos
from tests.problems import seeds

evaluate_cos = jax.jit(jax.vmap(jax.value_and_grad(cos)))
evaluate_arctan2 = jax.jit(jax.vmap(jax.value_and_grad(arctan2, (0, 1))))


@given(seeds)
def test_cos_and_gradient_are_accurate_to_rounding(seed):
    u = np.random.default_rng(seed).normal(0, 3, 500).astype(np.float32)
    u[0] = 0
    assert_allclose(evaluate_cos(u), [np.cos(u), -np.sin(u)], atol=3e-6)


@given(seeds)
def test_arctan2_and_gradient_are_accurate_to_rounding(seed):
    y, x = np.random.default_rng(seed).normal(0, 3, (2, 500)).astype(np.float32)
    y = np.abs(y)
    # The origin, where there is no gradient, and a point on each axis.
    y[:2] = 0
    x[[0, 2]] = 0
    values, gradients = evaluate_arctan2(y, x)
    assert_allclose(values, np.arctan2(y, x), atol=5e-7)
    expected = np.array([x, -y])[:, 1:] / (x**2 + y**2)[1:]
    assert_allclose(np.array(gradients)[:, 1:], expected, rtol=1e-5)
