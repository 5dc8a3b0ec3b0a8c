"""Standardisation of the columns of a matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Scaler:
    """A map that centres and scales each column.

    Attributes:
        centre: The mean of each column.
        scale: The divisor of each column. It is infinite for a column that was constant in
            training, which therefore maps to zero in new rows too.
    """

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, shared_scale: bool = False) -> Self:
        """Fit to `x`. With `shared_scale`, the columns keep their relative standard deviations."""
        scale = x.std(axis=0, dtype=np.float64)
        is_constant = scale <= 1e-7 * np.abs(x).max(axis=0)
        if shared_scale:
            scale = np.full_like(scale, np.sqrt(np.mean(scale**2)))
        return cls(x.mean(axis=0, dtype=np.float64), np.where(is_constant, np.inf, scale))

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Return the standardised columns of `x`, in float64."""
        return (x - self.centre) / self.scale
