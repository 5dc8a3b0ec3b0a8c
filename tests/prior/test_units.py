"""The shapes of factors, and their products."""

import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit

from cmde_jax.prior.units import Factors, Shape, Units


def test_each_shape_code_keeps_its_function():
    """Model files store the codes, so their functions must never change."""
    x = np.linspace(-3, 3, 13, dtype=np.float32)[:, None]
    z = -1.5 * (x[:, 0] - 0.2)
    expected = [0 * z + 1, z, z**2, z**3, z > 0, z.clip(0), (z + np.hypot(z, 1)) / 2]
    expected += [expit(2 * z), np.exp(-(z**2)), np.cos(z)]
    ones = np.ones((len(Shape), 1), np.float32)
    codes = np.arange(len(Shape))[:, None]
    factors = Factors(0 * codes, codes, 0.2 * ones, -1.5 * ones)
    assert_allclose(factors.multiply(jnp.asarray(x)), expected, rtol=1e-5, atol=1e-5)


def test_units_centre_and_scale_the_product_of_their_factors():
    shapes = np.array([[Shape.LINE, Shape.STEP]])
    factors = Factors(np.array([[2, 0]]), shapes, np.zeros((1, 2)), np.ones((1, 2)))
    units = Units(factors, np.array([1.0]), np.array([0.5]))
    x = jnp.array([[1.0, 9.0, 7.0], [-1.0, 9.0, 7.0]])
    assert_allclose(units(x), [[3.0], [-0.5]])
    assert_allclose(units(x[0]), [3.0])
