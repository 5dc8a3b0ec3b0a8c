"""Polynomial approximations of `cos` and `arctan2` that are accurate to float32 rounding error.

On a CPU, XLA's versions call the C library once for each element, which is over ten times slower.
Other dtypes use XLA's versions.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import Chebyshev, Polynomial

Elementwise = Float[Array, "*#batch"]

DIVISION_EPSILON = 1e-37  # Near the smallest normal float32. It prevents 0 / 0 at the origin.


def _fit_even_polynomial(function: Callable, degree: int, upper: float) -> list[float]:
    """Return the coefficients, in powers of `x²`, that interpolate `function` on `[0, upper]`."""
    series = Chebyshev.interpolate(lambda square: function(np.sqrt(square)), degree, [0, upper**2])
    return np.asarray(series.convert(kind=Polynomial).coef, float).tolist()


_COS_COEFFICIENTS = _fit_even_polynomial(lambda turns: np.cos(2 * np.pi * turns), 6, 0.5)
_ARCTAN_COEFFICIENTS = _fit_even_polynomial(lambda ratio: np.arctan(ratio) / ratio, 8, 1.0)


def _evaluate_even_polynomial(coefficients: list[float], x: Elementwise) -> Elementwise:
    """Return `Σ coefficients[i] · x²ⁱ` by Horner's rule, unrolled so that XLA fuses it."""
    square = x**2
    total = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * square + coefficient
    return total


@jax.custom_jvp
def cos(u: Elementwise) -> Elementwise:
    """Return the elementwise cosine of `u`."""
    if u.dtype != jnp.float32:
        return jnp.cos(u)
    turns = u / (2 * np.pi)
    return _evaluate_even_polynomial(_COS_COEFFICIENTS, turns - jnp.floor(turns + 0.5))


cos.defjvps(lambda tangent, _, u: tangent * cos(u + np.pi / 2))


@jax.custom_jvp
def arctan2(y: Elementwise, x: Elementwise) -> Elementwise:
    """Return the elementwise angle of the point `(x, y)`. `y` must be non-negative."""
    if y.dtype != jnp.float32:
        return jnp.arctan2(y, x)
    abs_x = jnp.abs(x)
    ratio = jnp.minimum(y, abs_x) / jnp.maximum(jnp.maximum(y, abs_x), DIVISION_EPSILON)
    octant_angle = ratio * _evaluate_even_polynomial(_ARCTAN_COEFFICIENTS, ratio)
    acute_angle = jnp.where(y > abs_x, np.pi / 2 - octant_angle, octant_angle)
    return jnp.where(x < 0, np.pi - acute_angle, acute_angle)


arctan2.defjvps(
    lambda tangent, _, y, x: tangent * x / (y**2 + x**2),
    lambda tangent, _, y, x: -tangent * y / (y**2 + x**2),
)
