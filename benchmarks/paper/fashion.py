"""Simulated studies on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017)."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from benchmarks.accuracy.task import Problem, split_rows

VARIANTS = ("hidden_class", "smooth", "no_information")


def fashion(directory: Path, variant: str, seed: int, train_count: int = 4000) -> Problem:
    """Simulate a study whose rows each have an image and five standard normal covariates `z`.

    Each image determines three numbers, `a`, `b` and `g`. The propensity is
    `sigmoid(0.8a + 0.5z₁)`, the control mean is `2a + z₁ + sin 2z₂`, and the effect is
    `1 + b + 0.5g·z₃`.

    Args:
        directory: The directory that contains `fashion_mnist/`.
        variant: `"hidden_class"` draws the three numbers for each class, `"smooth"` makes them
            smooth functions of the pixels, and `"no_information"` computes them from `z` instead.
        seed: The seed of the sample and of the simulation.
        train_count: The number of training rows. There are half as many test rows.

    Returns:
        The task, and the true effects on its test rows.
    """
    rng = np.random.default_rng(seed)
    data = np.load(directory / "fashion_mnist/fashion_mnist_10k.npz")
    indices = rng.permutation(len(data["labels"]))[: train_count + train_count // 2]
    images, z = data["images"][indices], rng.normal(size=(5, len(indices)))
    if variant == "hidden_class":
        a, b, g = rng.normal(size=(3, 10))[:, data["labels"][indices]]
    elif variant == "smooth":
        a, b, g = (_draw_smooth_function(images / 255, rng) for _ in range(3))
    else:
        a, b, g = np.tanh(z[3]), np.sin(z[4]), z[0]
    t = rng.binomial(1, np.clip(expit(0.8 * a + 0.5 * z[0]), 0.05, 0.95))
    control_mean = 2 * a + z[0] + np.sin(2 * z[1])
    means = np.column_stack([control_mean, control_mean + 1 + b + 0.5 * g * z[2]])
    y = rng.normal(means[np.arange(len(t)), t])
    return split_rows(pd.DataFrame(z.T).add_prefix("z"), t, y, means, train_count, images)


def _draw_smooth_function(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a standardised nonlinear function of projections on three blurred random templates."""
    templates = gaussian_filter(rng.normal(size=(3, *images.shape[1:])), (0, 3, 3))
    u, v, w = _standardise_columns(np.einsum("nhw,khw->nk", images, templates)).T
    return _standardise_columns(np.tanh(u) + 0.6 * np.sin(v) + 0.2 * u * w)


def _standardise_columns(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)
