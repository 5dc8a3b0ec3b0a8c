"""The input and the output of a method, and the ground truth that scores it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd


class Task(NamedTuple):
    """The training rows, and the covariates of the test rows. Arm 0 is the control."""

    x: pd.DataFrame
    t: np.ndarray
    y: np.ndarray
    x_test: pd.DataFrame
    images: np.ndarray | None = None
    images_test: np.ndarray | None = None

    @property
    def is_in_sample(self) -> bool:
        """Whether the test rows are the training rows."""
        return self.x_test is self.x


class Problem(NamedTuple):
    """A task, and the true effects on its test rows, with one column for each treated arm.

    If the protocol computes √PEHE against differences of noisy outcomes, `noisy_effect` holds them.
    If it publishes the sample effect on the treated, `treated_effect` holds that.
    """

    task: Task
    effect: np.ndarray
    noisy_effect: np.ndarray | None = None
    treated_effect: float | None = None


class Estimate(NamedTuple):
    """Effects and their 95% bounds, each with the shape of `Problem.effect`."""

    effect: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def from_effect(cls, effect: np.ndarray) -> Self:
        """Return an estimate with NaN bounds, for a method that has no intervals."""
        return cls(effect, np.full_like(effect, np.nan), np.full_like(effect, np.nan))


def split_rows(
    x: pd.DataFrame,
    t: np.ndarray,
    y: np.ndarray,
    means: np.ndarray,
    train_count: int,
    images: np.ndarray | None = None,
) -> Problem:
    """Return the problem that trains on the first `train_count` rows and tests on the others.

    `means` holds each row's true mean outcome, with one column for each arm.
    """
    train, test = slice(train_count), slice(train_count, None)
    image_splits = () if images is None else (images[train], images[test])
    task = Task(x.iloc[train], t[train], y[train], x.iloc[test], *image_splits)
    return Problem(task, means[test, 1:] - means[test, :1])


def encode_covariates(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and the test covariates, with categorical columns one-hot encoded."""
    x = pd.get_dummies(pd.concat([task.x, task.x_test])).to_numpy(float)
    return x[: len(task.x)], x[len(task.x) :]


def extend_to_many_arms(run_method: Callable[..., Estimate]) -> Callable[..., Estimate]:
    """Return a method that applies the two-arm `run_method` to each arm and the control."""

    @wraps(run_method)
    def run_pairs(task: Task, **options: Any) -> Estimate:
        estimates = []
        for arm in range(1, task.t.max() + 1):
            mask = np.isin(task.t, [0, arm])
            pair = Task(task.x[mask], (task.t[mask] == arm).astype(int), task.y[mask], task.x_test)
            estimates.append(run_method(pair, **options))
        return Estimate(*map(np.column_stack, zip(*estimates, strict=True)))

    return run_pairs
