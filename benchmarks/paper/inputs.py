"""Standardisation and batched prediction for the baselines that are written in JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from benchmarks.accuracy.task import Task
from cmde_jax.preprocessing.modalities.images import read_images


class Batch(NamedTuple):
    """Standardised covariates, images, arms and outcomes."""

    x: Array
    images: Array | None
    t: Array
    y: Array


def standardise_task(task: Task) -> tuple[Batch, Batch]:
    """Return the training and the test rows, both scaled by the training rows' moments.

    The arms and the outcomes of the test rows are zeros.
    """
    x, x_test = (frame.to_numpy(np.float32) for frame in (task.x, task.x_test))
    centre, scale = x.mean(axis=0), np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    x, x_test = (x - centre) / scale, (x_test - centre) / scale
    images = images_test = None
    if task.images is not None:
        splits = [read_images(split, "images")[0] for split in (task.images, task.images_test)]
        images, images_test = ((split - splits[0].mean()) / splits[0].std() for split in splits)
    y, zeros = np.float32((task.y - task.y.mean()) / task.y.std()), np.zeros(len(x_test), "float32")
    return Batch(x, images, np.float32(task.t), y), Batch(x_test, images_test, zeros, zeros)


def map_batches(function: Callable[[np.ndarray], Any], x: np.ndarray, batch_size: int = 256) -> Any:
    """Apply the row-wise `function` to `x` in zero-padded batches, so that it compiles once."""
    padded = np.pad(x, [(0, -len(x) % batch_size)] + [(0, 0)] * (x.ndim - 1))
    outputs = map(function, np.split(padded, len(padded) // batch_size))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(x)], *outputs)
