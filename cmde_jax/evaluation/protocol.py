"""The interface that `evaluation` and `report` require of an estimator."""

from typing import Any, Protocol

import pandas as pd

from cmde_jax.causal.arm_model import ArmModel
from cmde_jax.causal.prediction import Prediction
from cmde_jax.causal.study import Study


class FittedEstimator(Protocol):
    """A fitted estimator of the effects of two or more arms, such as `CMDE`.

    In every method, `X=None` selects the training rows.

    Attributes:
        seed: The random seed, which refits on part of the rows reuse.
    """

    seed: int

    @property
    def model_(self) -> ArmModel:
        """The fitted model, with its encoded training data."""

    @property
    def covariates_(self) -> tuple[str, ...]:
        """The names of the columns of `X` in use, followed by `modalities_`."""

    @property
    def modalities_(self) -> tuple[str, ...]:
        """The names of the image and embedding inputs in use."""

    def fit_model(self, data: Study) -> ArmModel:
        """Return a model that is fitted to `data` with the same settings."""

    def predict_arms(self, X: Any = None) -> Prediction:
        """Return the joint posterior of the arms at each row of `X`, in standardised units."""

    def outcomes(self, X: Any = None) -> pd.DataFrame:
        """Return the expected outcome of each row of `X`, with one column per arm."""

    def effects(self, X: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return the effect, lower bound and upper bound of each row, for each treated arm."""

    def ate(self, *, T1: Any = None) -> float:
        """Return the average effect of arm `T1` over the training rows."""

    def summary(self) -> pd.DataFrame:
        """Return the average effect of each treated arm, with its interval and any risk ratio."""
