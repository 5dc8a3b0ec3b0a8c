"""The generalised Robinson decomposition: `y = m(x) + g(x)ᵀ (h(t) − e(x)) + ε`.

`m` is the mean outcome, and the propensity features `e` are the mean of `h(t)` given `x`. The
effect of `t₁` against `t₀` is `g(x)ᵀ (h(t₁) − h(t₀))`. Unlike in the authors' code, the networks'
outputs do not pass through a ReLU.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PyTree

from cmde_jax.data.dataset import Rows
from cmde_jax.posterior import Sampled
from cmde_jax.prior import Architecture
from cmde_jax.prior.layers import LAYER_PREFIX, FunctionModule, apply_linear

Outputs = Float[Array, "rows size"]


class Roles(NamedTuple):
    """One value for each of SIN's four networks, such as its architecture or its weights.

    Attributes:
        m: The value for the mean outcome `m(x)`.
        g: The value for the covariate features `g(x)`.
        h: The value for the treatment features `h(t)`.
        e: The value for the propensity features `e(x)`.
    """

    m: Any
    g: Any
    h: Any
    e: Any


class Networks(struct.PyTreeNode):
    """The architecture of SIN.

    Attributes:
        architectures: The `Architecture` of each network.
        columns: The number of covariate columns at the start of a row. `m`, `g` and `e` take these
            columns, and `h` takes the remaining ones, which describe the treatment.
        size: The number of outputs of `g`, `h` and `e`.
    """

    architectures: Roles
    columns: int = struct.field(pytree_node=False)
    size: int = struct.field(pytree_node=False, default=8)


class Robinson(Sampled):
    """An ensemble of SIN models, as a posterior with one arm.

    Attributes:
        networks: The architecture of every member.
        weights: The flax variables of each network, with a leading member axis.
        scale: A factor on `g`. It keeps the networks' outputs of order 1, however small the
            residuals of the first stage are.
    """

    networks: Networks
    weights: Roles
    scale: Float[Array, ""]

    @jax.jit
    def samples(self, x: Rows) -> Float[Array, "samples rows 1"]:
        """Evaluate every member.

        Args:
            x: Rows that hold a unit's covariates, followed by the columns of a treatment.

        Returns:
            Each member's expected outcome for each row.
        """
        covariates, treatments = jnp.split(x, [self.networks.columns], axis=1)
        inputs = Roles(covariates, covariates, treatments, covariates)

        def apply_member(weights: Roles) -> Float[Array, " rows"]:
            m, g, h, e = map(outputs, self.networks.architectures, weights, inputs)
            return m[:, 0] + self.scale * compute_centred_effect(g, h, e)

        return jax.vmap(apply_member)(self.weights)[..., None]


def compute_centred_effect(g: Outputs, h: Outputs, e: Outputs) -> Float[Array, " rows"]:
    """Return `gᵀ (h − e) / √size`, which is normalised like the `Product` architecture."""
    return jnp.sum(g * (h - e), axis=1) / g.shape[1] ** 0.5


def build_network(architecture: Architecture, size: int) -> FunctionModule:
    """Return the flax module that applies `architecture`, then a layer with `size` outputs."""
    return FunctionModule(lambda x: apply_linear(architecture.features(x), size))


def outputs(architecture: Architecture, weights: PyTree, x: Rows) -> Outputs:
    """Evaluate one network of one member.

    Args:
        architecture: The architecture of the network.
        weights: Its flax variables, without a member axis.
        x: The network's inputs: treatments for `h`, and covariates for the others.

    Returns:
        The network's outputs for each row.
    """
    layers = weights["params"]
    size = len(layers[f"{LAYER_PREFIX}{len(layers) - 1}"]["weights"])
    apply_row: Any = build_network(architecture, size).apply
    return jax.vmap(apply_row, (None, 0))(weights, x)
