"""Activation functions, and their duals `E[φ(u) φ(v)]` for centred, jointly Gaussian `u` and `v`.

Every dual is elementwise. Its arguments are the covariance `c` of `u` and `v`, and their variances
`p` and `q`.
"""

from collections.abc import Callable, Mapping
from math import pi
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from cmde_jax.prior.tangents import StaxLayer
from cmde_jax.prior.trigonometry import Elementwise, arctan2, cos

QUADRATURE_NODE_COUNT = 48  # It bounds the integration error of a dual with no closed form.


class Activation(NamedTuple):
    """An activation function in its finite-width and infinite-width forms.

    Attributes:
        function: The elementwise function `φ`.
        dual: The dual of `φ`, or None if it has no closed form.
        build_layer: A function from the `neural_tangents.stax` module to the layer for `φ`.
    """

    function: Callable[[Array], Array]
    dual: Callable[[Array, Array, Array], Array] | None
    build_layer: Callable[[ModuleType], StaxLayer]


def _compute_relu_terms(c: Elementwise, p: Elementwise, q: Elementwise) -> tuple[Array, Array]:
    """Return `√(pq) sin θ` and `π − θ`, where `θ` is the angle between the two inputs."""
    sine = jnp.sqrt(jnp.maximum(p * q - c**2, 0))
    return sine, pi - arctan2(sine, c)


@jax.custom_jvp
def _compute_relu_dual(c: Elementwise, p: Elementwise, q: Elementwise) -> Elementwise:
    """Return the arc-cosine kernel (Cho and Saul, 2009)."""
    sine, supplement = _compute_relu_terms(c, p, q)
    return (sine + supplement * c) / (2 * pi)


@_compute_relu_dual.defjvp
def _compute_relu_dual_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Differentiate in closed form: at equal inputs, autodiff meets two infinities that cancel."""
    (c, p, q), (dc, dp, dq) = primals, tangents
    sine, supplement = _compute_relu_terms(c, p, q)
    dlog_pq = dp / jnp.where(p > 0, p, 1) + dq / jnp.where(q > 0, q, 1)
    return _compute_relu_dual(c, p, q), (supplement * dc + sine * dlog_pq / 2) / (2 * pi)


def _compute_erf_dual(c: Elementwise, p: Elementwise, q: Elementwise) -> Elementwise:
    """Return the arcsine kernel (Williams, 1997)."""
    return 1 - 2 / pi * arctan2(jnp.sqrt((1 + 2 * p) * (1 + 2 * q) - 4 * c**2), 2 * c)


def _compute_gelu_dual(c: Elementwise, p: Elementwise, q: Elementwise) -> Elementwise:
    """Return the GELU kernel (Tsuchida et al., 2021)."""
    product = (1 + p) * (1 + q)
    root = jnp.sqrt(product - c**2)
    nonlinear = (c**2 + p * q * root**2) / (product * root) + c * (pi / 2 - arctan2(root, c))
    return c / 4 + nonlinear / (2 * pi)


def _compute_cosine_dual(c: Elementwise, p: Elementwise, q: Elementwise) -> Elementwise:
    """Return the RBF kernel."""
    return jnp.exp(c - p / 2 - q / 2)


def _cosine(u: Elementwise) -> Elementwise:
    """Return `cos u + sin u`, whose fixed phase gives the exact RBF kernel with no random bias."""
    return 2**0.5 * cos(u - pi / 4)


def _gelu(u: Elementwise) -> Elementwise:
    return jax.nn.gelu(u, approximate=False)


@jax.custom_jvp
def _softplus(u: ArrayLike) -> Array:
    """Return `log(1 + exp(u))` in half the time of `jax.nn.softplus`.

    The cost is relative precision where the result is near zero, which a network does not need.
    """
    return jnp.maximum(u, 0) + jnp.log(1 + jnp.exp(-jnp.abs(u)))


_softplus.defjvps(lambda tangent, _, u: tangent * jax.lax.logistic(u))


def _build_quadrature_activation(function: Callable[[Array], Array]) -> Activation:
    """Return an activation whose dual neural-tangents computes by Gaussian quadrature."""

    def build_layer(stax: ModuleType) -> StaxLayer:
        derivative = jnp.vectorize(jax.grad(function))
        return stax.ElementwiseNumerical(function, QUADRATURE_NODE_COUNT, derivative)

    return Activation(function, None, build_layer)


ACTIVATIONS: Mapping[str, Activation] = {
    "relu": Activation(jax.nn.relu, _compute_relu_dual, lambda stax: stax.Relu()),
    "erf": Activation(jax.lax.erf, _compute_erf_dual, lambda stax: stax.Erf()),
    "gelu": Activation(_gelu, _compute_gelu_dual, lambda stax: stax.Gelu()),
    "cosine": Activation(_cosine, _compute_cosine_dual, lambda stax: stax.Sin(2**0.5, 1, pi / 4)),
    "tanh": _build_quadrature_activation(jnp.tanh),
    "softplus": _build_quadrature_activation(_softplus),
}
