"""Transfer of pytrees to the device at a chosen floating-point precision."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def cast_floats(tree: Any, dtype: Any) -> Any:
    """Return `tree` on the device, with every floating-point leaf cast to `dtype`.

    For float64, call it under `jax.enable_x64`.
    """

    def cast_leaf(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array) and leaf.dtype == dtype and len(leaf.devices()) == 1:
            return leaf
        leaf = np.asarray(leaf)
        return leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.device_put(jax.tree.map(cast_leaf, tree))


def to_float32(tree: Any) -> Any:
    """Return `tree` on the device with 32-bit floats and integers, even under `jax.enable_x64`."""
    with jax.enable_x64(False):
        return cast_floats(tree, np.float32)
