"""The flax modules from which every finite network is built."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

LAYER_PREFIX = "_Linear_"
"""The name of a linear layer is this prefix and the layer's index in its parent module.

The names are the parameter keys in model files and checkpoints, and flax folds them into each
layer's random key. Changing the prefix would break saved files and change every seeded result.
"""


class FunctionModule(nn.Module):
    """A flax module that wraps a function which declares layers."""

    function: Callable[[Array], Array]

    @nn.compact
    def __call__(self, x: Float[Array, " columns"]) -> Float[Array, " outputs"]:
        return self.function(x)


class Linear(nn.Module):
    """A linear layer with `width` outputs, standard normal weights and no bias.

    The weights have shape `(outputs, inputs)`, so that a `vmap` over rows leaves the row axis
    last. The ensemble's forward and backward products then need no transposed copy.
    """

    width: int

    @nn.compact
    def __call__(self, h: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
        shape = self.width, h.shape[-1]
        weights = self.param("weights", nn.initializers.normal(1.0), shape, h.dtype)
        left, right = (weights, h) if h.ndim == 1 else (h, weights.T)
        return jnp.dot(left, right, precision="highest")


class _LayerCounter(nn.Module):
    """An empty module. flax names its instances `<class>_0`, `<class>_1`, … within each parent."""


def apply_linear(h: Float[Array, "*rows inputs"], width: int) -> Float[Array, "*rows outputs"]:
    """Declare the next `Linear` layer of the enclosing flax module, and apply it to `h`."""
    index = str(_LayerCounter().name).rpartition("_")[2]
    return Linear(width, name=f"{LAYER_PREFIX}{index}")(h)
