"""The convolutional architecture, for image covariates."""

import itertools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from cmde_jax.data.dataset import Row, Rows
from cmde_jax.prior.activations import ACTIVATIONS
from cmde_jax.prior.architectures import Layered
from cmde_jax.prior.layers import apply_linear
from cmde_jax.prior.tangents import StaxLayer, load_stax


class Convolutional(Layered):
    """A convolutional network of `depth` layers, average pooling, and a read-out of every pixel.

    Each layer has `width` channels. `view` must select the image's values from a row, in the order
    of `image.ravel()`. The kernel needs neural-tangents. The attributes of `Dense` apply too.

    Attributes:
        shape: The image's height, width and channel count.
        size: The side of each square filter.
        stride: The stride of each convolution. Padding is "SAME".
        pooling: The side of the pooling window. Above 1, the cost of the kernel is quadratic in
            the pixel count.
    """

    shape: tuple[int, int, int] = struct.field(pytree_node=False, kw_only=True)
    size: int = struct.field(pytree_node=False, default=3)
    stride: int = struct.field(pytree_node=False, default=2)
    pooling: int = struct.field(pytree_node=False, default=1)

    def features(self, x: Row) -> Float[Array, " features"]:
        h = self.inputs(x[None])
        for _ in range(self.depth):
            h = apply_linear(self.scaled(self._extract_patches(h)), self.width)
            h = ACTIVATIONS[self.activation].function(h)
        return self.scaled(nn.avg_pool(h, (self.pooling,) * 2, (self.pooling,) * 2).ravel())

    def inputs(self, x: Rows) -> Float[Array, "rows h w c"]:
        pixels = self.view(x)
        if pixels.shape[1] != math.prod(self.shape):
            raise ValueError(
                f"An image of shape {self.shape} has {math.prod(self.shape)} values, but view "
                f"returns {pixels.shape[1]}. Pass view=Columns(start, stop) to select them."
            )
        return jnp.reshape(pixels, (len(x), *self.shape))

    def stax_layer(self) -> StaxLayer:
        stax = load_stax()
        stds = self.weight_std, self.bias_std
        convolution = stax.Conv(self.width, (self.size,) * 2, (self.stride,) * 2, "SAME", *stds)
        hidden = [convolution, ACTIVATIONS[self.activation].build_layer(stax)] * self.depth
        window = (self.pooling,) * 2
        pool = [stax.AvgPool(window, window)] if self.pooling > 1 else []
        return stax.serial(*hidden, *pool, stax.Flatten(), stax.Dense(self.width, *stds))

    def _extract_patches(self, h: Float[Array, "1 h w c"]) -> Float[Array, "1 _ _ _"]:
        """Return the patch of `h` around each output pixel, flattened into the last axis.

        Slicing is used because XLA's convolution is slow on a CPU under `vmap` and inside `scan`.
        """
        size, stride = self.size, self.stride
        padding = jax.lax.padtype_to_pads(h.shape[1:3], (size, size), (stride, stride), "SAME")
        h = jnp.pad(h, [(0, 0), *padding, (0, 0)])
        height, width = (length - size + 1 for length in h.shape[1:3])
        offsets = itertools.product(range(size), repeat=2)
        shifted = [h[:, i : i + height : stride, j : j + width : stride] for i, j in offsets]
        return jnp.concatenate(shifted, axis=3)
