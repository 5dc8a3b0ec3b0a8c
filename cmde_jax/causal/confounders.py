"""Marginalisation over `W`: confounders that are observed in training and not at prediction.

The model is evaluated at `g(x)`, a regression of `W` on `X`. A second regression corrects that: it
predicts the difference between the model at a training row's own `W` and at `g(x)`. The result is
the mean over `W` given `X`, at the cost of one prediction.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cmde_jax._utils.batching import map_host_batches, sample_row_indices
from cmde_jax.causal.prediction import Prediction
from cmde_jax.causal.propensity import AdditiveBasis
from cmde_jax.causal.study import Study
from cmde_jax.data.inputs import Inputs
from cmde_jax.preprocessing.features.selected_terms import SelectedTerms

MAX_ROW_COUNT = 4000  # The sample that both regressions are fitted on.
MAX_SELECTED_COUNT = 12  # The nonlinear terms of `X` that may predict `W`.
MAX_SEARCHED_COUNT = 128  # Columns of `X`, and of `W`. The search is quadratic in the former.
REGRESSOR_GROUPS = ("covariates", "components")


@dataclass(frozen=True)
class ConfounderBasis:
    """An intercept, `additive` terms, squares capped at `max_square`, and any `selected` terms."""

    selected: SelectedTerms | None
    additive: AdditiveBasis
    max_square: float = 16.0

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Return the terms at the rows of `x`."""
        selected = x[:, :0] if self.selected is None else self.selected.transform(x)
        squares = np.minimum(x**2, self.max_square)
        return np.hstack([np.ones((len(x), 1)), self.additive.transform(x), squares, selected])


@dataclass(frozen=True)
class ConfounderMarginalizer:
    """The two regressions.

    Attributes:
        imputation_coefficients: Those of `g`.
        correction_coefficients: Those of the correction, for each arm.
        coefficient_covariance: Their covariance over the terms, for a unit residual variance.
        residual_covariance: The covariance of the correction's residuals over the arms.
        basis: The regressors of both.
    """

    imputation_coefficients: np.ndarray
    correction_coefficients: np.ndarray
    coefficient_covariance: np.ndarray
    residual_covariance: np.ndarray
    basis: ConfounderBasis

    @classmethod
    def fit(cls, study: Study, predict: Callable[[Inputs], Prediction]) -> "ConfounderMarginalizer":
        """Fit both regressions, given a model that can `predict` at rows that include `W`."""
        sample = study.take(sample_row_indices(len(study.y), MAX_ROW_COUNT))
        w, x = sample.inputs["confounders"], sample.inputs[REGRESSOR_GROUPS]
        searched = x[:, :MAX_SEARCHED_COUNT], w[:, :MAX_SEARCHED_COUNT].astype(np.float64)
        basis = ConfounderBasis(SelectedTerms.fit(*searched, MAX_SELECTED_COUNT), AdditiveBasis())
        terms = basis.transform(x)
        weights = sample.sampling.weights
        ridge = np.diag(np.append(0, np.full(terms.shape[1] - 1, terms.shape[1] / 4)))
        solver = np.linalg.solve((terms.T * weights) @ terms + ridge, terms.T * weights)
        completed = sample.units.insert(before={"confounders": terms @ (solver @ w)})
        differences = predict(sample.inputs).mean - predict(completed).mean
        residuals = differences - terms @ (solver @ differences)
        degrees_of_freedom = max(len(x) - np.sum(solver * terms.T), 1)
        covariance = (residuals.T * weights) @ residuals / degrees_of_freedom
        return cls(solver @ w, solver @ differences, solver @ solver.T, covariance, basis)

    def impute_confounders(self, units: Inputs) -> Inputs:
        """Return `units` preceded by the conditional mean of `W`."""

        def predict_batch(x: np.ndarray) -> np.ndarray:
            return self.basis.transform(x) @ self.imputation_coefficients

        confounders = map_host_batches(predict_batch, units[REGRESSOR_GROUPS])
        return units.insert(before={"confounders": confounders})

    def marginalize(self, inputs: Inputs, prediction: Prediction) -> Prediction:
        """Return the mean over `W`, given the `prediction` at `inputs` with an imputed `W`."""

        def predict_batch(x: np.ndarray) -> np.ndarray:
            terms = self.basis.transform(x)
            leverage = np.sum(terms @ self.coefficient_covariance * terms, axis=1)
            return np.column_stack([terms @ self.correction_coefficients, leverage])

        batches = map_host_batches(predict_batch, inputs[REGRESSOR_GROUPS])
        residual = self.residual_covariance
        scale, shift = prediction.outcome.likelihood.compute_marginal_map(np.diag(residual))
        mean = (prediction.mean + batches[:, :-1]) / scale + shift
        covariance = prediction.covariance + batches[:, -1, None, None] * residual
        return replace(prediction, mean=mean, covariance=covariance / np.outer(scale, scale))
