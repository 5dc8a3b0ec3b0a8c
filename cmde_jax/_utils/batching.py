"""Padding and batching of rows, so that datasets of a similar size share compiled code."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jax
import numpy as np

DEVICE_BATCH_SIZE = 256  # Rows in each call of a compiled function, which bounds its memory.
HOST_BATCH_SIZE = 16_384  # Rows in each call of a NumPy function, which bounds its temporaries.

Tree = TypeVar("Tree")


def round_down_size(row_count: int) -> int:
    """Round `row_count` down to one of eight bucket sizes between consecutive powers of two.

    >>> round_down_size(1000)
    960
    """
    return row_count - row_count % _get_bucket_width(row_count)


def round_up_size(row_count: int) -> int:
    """Return the smallest bucket size that is strictly greater than `row_count`.

    The inequality is strict so that this and `round_down_size` change at the same row counts.

    >>> round_up_size(960), round_up_size(1000)
    (1024, 1024)
    """
    return round_down_size(row_count) + _get_bucket_width(row_count)


def round_up_coarsely(count: int, min_size: int) -> int:
    """Return a size of at least `count` and `min_size`, from two between powers of two.

    Above 32,768, the sizes are those of `round_up_size`, as padding then outweighs compilation.

    >>> [round_up_coarsely(count, 1024) for count in (5, 1025, 2000, 100_000)]
    [1024, 1536, 2048, 106496]
    """
    if count > 2**15:
        return round_up_size(count)
    step = 2 ** max(count.bit_length() - 2, 0)
    return max(-(-count // step) * step, min_size)


def pad_rows(tree: Tree, row_count: int) -> Tree:
    """Pad the first axis of every array in `tree` with zeros to `row_count`, on the host."""

    def pad_leaf(leaf: np.ndarray) -> np.ndarray:
        return np.pad(leaf, [(0, row_count - len(leaf))] + [(0, 0)] * (leaf.ndim - 1))

    return jax.tree.map(pad_leaf, tree)


def map_padded_batches(
    function: Callable[[Any], Tree],
    x: Any,
    batch_size: int = DEVICE_BATCH_SIZE,
    map_fn: Callable[[Callable[[int], Tree], range], Iterable[Tree]] = map,
) -> Tree:
    """Apply `function` to batches of a fixed size, and concatenate the results on the host.

    A new row count causes no compilation, and only the input and the output grow with it.

    Args:
        function: A function that treats each row independently, and returns a pytree of arrays.
        x: The rows. Any object with a length and slicing will do.
        batch_size: The number of rows in each call. The last batch is padded with zeros.
        map_fn: A replacement for the built-in `map`, such as that of a thread pool.

    Returns:
        The result of `function(x)`, as NumPy arrays.
    """

    def apply_to_batch(start: int) -> Tree:
        return jax.device_get(function(pad_rows(x[start : start + batch_size], batch_size)))

    starts = range(0, max(len(x), 1), batch_size)
    for start, batch in zip(starts, map_fn(apply_to_batch, starts), strict=True):
        if start == 0:
            result = jax.tree.map(lambda a: np.empty((len(x), *a.shape[1:]), a.dtype), batch)
        for target, source in zip(jax.tree.leaves(result), jax.tree.leaves(batch), strict=True):
            target[start : start + batch_size] = source[: len(x) - start]
    return result


def map_host_batches(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """Apply a row-wise NumPy `function` to `x` in batches, to bound the size of its temporaries."""
    if len(x) <= HOST_BATCH_SIZE:
        return function(x)
    return map_padded_batches(function, x, HOST_BATCH_SIZE)


def sample_row_indices(row_count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` distinct random indices below `row_count`, from a fixed seed."""
    return np.random.default_rng(0).permutation(row_count)[:max_count]


def _get_bucket_width(row_count: int) -> int:
    return 2 ** max(row_count.bit_length() - 4, 0)
