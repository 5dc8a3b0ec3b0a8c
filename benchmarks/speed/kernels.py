"""Time the library's closed-form kernels and those of neural-tangents, both jitted."""

from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp

from benchmarks.speed.timing import Record, time_warm_call
from cmde_jax.prior import Dense

COLUMN_COUNT = 30


def compare_kernels(architecture: Dense, x: jax.Array) -> Record:
    """Return the time of each implementation's Gram matrix of `x`, and their largest difference."""
    kernel_fn = architecture.stax_layer()[2]
    kernel, reference = jax.jit(architecture.kernel), jax.jit(lambda a, b: kernel_fn(a, b, "nngp"))
    with jax.default_matmul_precision("highest"):
        cmde_ms = 1000 * time_warm_call(lambda: kernel(x, x).block_until_ready())
        tangents_ms = 1000 * time_warm_call(lambda: reference(x, x).block_until_ready())
        max_difference = float(jnp.abs(kernel(x, x) - reference(x, x)).max())
    return {
        "rows": len(x),
        "activation": architecture.activation,
        "depth": architecture.depth,
        "cmde_ms": cmde_ms,
        "tangents_ms": tangents_ms,
        "max_difference": max_difference,
        "ratio": tangents_ms / cmde_ms,
    }


def measure_speed(row_counts: Sequence[int]) -> Iterator[Record]:
    """Yield a comparison for each row count, activation and depth."""
    for row_count in row_counts:
        x = jax.random.normal(jax.random.key(0), (row_count, COLUMN_COUNT))
        for activation in ("relu", "erf", "gelu", "cosine"):
            for depth in (1, 3):
                yield compare_kernels(Dense(activation, depth), x)
