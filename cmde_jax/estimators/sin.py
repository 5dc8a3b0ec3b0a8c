"""The estimator for structured treatments."""

from typing import Any, Self

import numpy as np
import pandas as pd

from cmde_jax.causal.ranking import rank_candidates
from cmde_jax.causal.structured_estimands import StructuredEstimands
from cmde_jax.causal.structured_model import StructuredModel
from cmde_jax.causal.structured_problem import MAX_DRAW_COUNT, StructuredProblem
from cmde_jax.causal.structured_study import StructuredData, read_structured_data
from cmde_jax.estimators.base import Estimator
from cmde_jax.inference.two_stage import TWO_STAGE
from cmde_jax.likelihood import Likelihood
from cmde_jax.preprocessing.arguments import FitArguments
from cmde_jax.preprocessing.containers import get_index
from cmde_jax.preprocessing.outcome import OutcomeLabel


class SIN(Estimator[StructuredModel, StructuredEstimands]):
    """The effect of replacing one structured treatment by another, seen in training or not.

    A treatment is a networkx graph, a SMILES string, a vector or a dose. `T0` and `T1` have no
    default. One row of `X` may be passed with many treatments.

    Args:
        seed: The same seed and data give the same result.
        engine: `"exact"` for the product-kernel Gaussian process, `"ensemble"` for networks that
            converge to it, `"auto"` to select between them by the number of rows, or `"two_stage"`
            for an ensemble of SIN's trained networks, with that process on their residuals.
        positive_label: The value of a two-valued outcome that is the event, as for `CMDE`.
        likelihood: `"gaussian"`, `"probit"`, `"auto"` to choose between them, or a `Likelihood`
            that has no `fit_noise` of its own.

    Example:
        ```python
        estimator = SIN().fit(Y, doses, X=X)
        estimator.effect(X, T0=0.0, T1=10.0)
        ```
    """

    _engine_names = (*Estimator._engine_names, TWO_STAGE)
    _max_auto_exact_count = 5000  # Products need more random features than sums do.
    _max_draw_count = MAX_DRAW_COUNT
    _estimands_type = StructuredEstimands

    def __init__(
        self,
        seed: int = 0,
        engine: str = "auto",
        positive_label: OutcomeLabel | None = None,
        likelihood: str | Likelihood = "auto",
    ) -> None:
        self.seed = seed
        self.engine = engine
        self.positive_label = positive_label
        self.likelihood = likelihood

    def fit(self, Y: Any, T: Any, *, X: Any = None) -> Self:
        """Fit the model.

        Args:
            Y: The outcome of each row.
            T: The treatment of each row.
            X: A table of covariates, all measured before the treatment.

        Returns:
            The estimator itself.
        """
        return self._set_model(self.fit_model(FitArguments(Y, T, X)))

    @property
    def kind_(self) -> str:
        """The kind of the treatments: `"graph"`, `"smiles"`, `"vector"` or `"dose"`."""
        return self.model_.study.treatments.kind

    def effects(
        self, X: Any = None, alpha: float = 0.05, *, T0: Any = None, T1: Any = None
    ) -> pd.DataFrame:
        """Return each row's effect with its interval, in one pass over the rows and treatments.

        Args:
            X: The rows, or None for the training rows.
            alpha: The intervals cover with probability `1 - alpha`.
            T0: The reference treatment: one for all rows, or one for each.
            T1: The treatment to compare with it, likewise.

        Returns:
            The columns `effect`, `lower` and `upper`, with the index of `X`.
        """
        values = np.column_stack(self._estimands.estimate_effects(X, T0, T1, alpha))
        return pd.DataFrame(values, get_index(X, len(values)), ["effect", "lower", "upper"])

    def outcome(self, X: Any = None, T: Any = None) -> np.ndarray:
        """Return each row's expected outcome under `T`.

        Args:
            X: The rows, or None for the training rows.
            T: One treatment for all rows, or one for each.

        Returns:
            The outcomes, of shape `(row_count,)`.
        """
        return self._estimands.predict_outcomes(X, T=T)[:, 0]

    def rank(
        self, X: Any, candidates: Any, *, top: int = 10, lowest: bool = False, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Return each unit's best candidate treatments, best first.

        Args:
            X: The units.
            candidates: The treatments to choose from.
            top: How many to list for each unit.
            lowest: Whether the lowest outcome is the best, and not the highest.
            alpha: The intervals cover with probability `1 - alpha`.

        Returns:
            A row for each unit and `rank`. `unit` and `candidate` are indices into `X` and
            `candidates`. `outcome` is the expected outcome, and `gap` is that minus the first
            candidate's, each with its bounds. `chance_best` is the probability that the candidate
            is the best of those listed.
        """
        return rank_candidates(self.model_, X, candidates, top, -1 if lowest else 1, alpha)

    def dose_response(
        self, X: Any = None, doses: Any = None, alpha: float = 0.05, *, population: bool = True
    ) -> pd.DataFrame:
        """Return the mean outcome if every row received each dose.

        Args:
            X: The rows, or None for the training rows. Beyond 2,000 rows, a sample is used.
            doses: The doses. The default is an even grid over those in training.
            alpha: The intervals cover with probability `1 - alpha`.
            population: As in `ate_interval`.

        Returns:
            A row for each `dose`, with its `outcome` and its `effect` against the first dose, each
            with its bounds.
        """
        return self._estimands.estimate_dose_response(X, doses, alpha, population)

    def _encode_arguments(self, arguments: FitArguments, rng: np.random.Generator) -> Any:
        return read_structured_data(arguments, self.positive_label, self.likelihood, rng)

    def _build_problem(self, study: StructuredData, rng: np.random.Generator) -> StructuredProblem:
        return StructuredProblem(study, self.seed if self.engine == TWO_STAGE else None)
