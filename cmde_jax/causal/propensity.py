"""The probability of each arm given the covariates, by L1-penalised logistic regression."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import log_expit, log_softmax

from cmde_jax._utils.batching import map_host_batches
from cmde_jax.causal.config import EstimationConfig
from cmde_jax.causal.overlap import LowOverlapRegions
from cmde_jax.causal.sampling import SamplingDesign
from cmde_jax.causal.study import TABULAR_GROUPS, Study
from cmde_jax.data.inputs import Inputs

MAX_ROW_COUNT = 10_000  # The sample that the model is fitted on.
FOLD_COUNT = 3  # For the cross-validation of the penalty.
PENALTIES = (5.0, 2.5, 1.6, 1.0, 0.5)  # In standard errors of a column's score.
CLUSTERED_PENALTIES = (80.0, 30.0, 12.0, *PENALTIES)


@dataclass(frozen=True)
class AdditiveBasis:
    """Three terms for each standardised column: `x`, `|x| − offset`, and a smooth step.

    The last two have a smaller variance, so a penalty shrinks them more.
    """

    offset: float = 0.8
    step_slope: float = 3.0
    step_height: float = 0.5

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Return the terms of all columns of `x`, in float64."""
        x = x.astype(np.float64)
        return np.hstack([x, np.abs(x) - self.offset, self.compute_steps(x)])

    def compute_steps(self, x: np.ndarray) -> np.ndarray:
        """Return the smooth step of each column of `x`."""
        return np.tanh(self.step_slope * x) * self.step_height


@dataclass(frozen=True)
class PropensityModel:
    """One logistic regression for each arm against the rest, normalised over the arms.

    Attributes:
        coefficients: The coefficients of `basis`, for each arm.
        intercepts: The intercept of each arm.
        offsets: The mean log probability of each arm.
        arm_fractions: The weighted fraction of the rows in each arm.
        low_overlap: The regions where an arm is nearly absent.
        arm_order: The order of the arms in the features, or None for their own order.
        basis: The regressors.
    """

    coefficients: np.ndarray
    intercepts: np.ndarray
    offsets: np.ndarray
    arm_fractions: np.ndarray
    low_overlap: LowOverlapRegions
    arm_order: np.ndarray | None
    basis: AdditiveBasis

    @classmethod
    def fit(cls, study: Study, config: EstimationConfig, rng: np.random.Generator) -> Self:
        """Fit the model to the tabular inputs, with a penalty chosen by cross-validation."""
        sample = study.take(rng.permutation(len(study.t))[:MAX_ROW_COUNT])
        basis = AdditiveBasis()
        x, t, sampling = sample.inputs[TABULAR_GROUPS], sample.t, sample.sampling
        arm_count = len(study.arms.labels)
        terms = basis.transform(x)
        arms = range(arm_count) if arm_count > 2 else [1]
        fits = [_fit_logistic(terms, t == arm, sampling) for arm in arms]
        weights = np.column_stack(fits if arm_count > 2 else [-fits[0], fits[0]])
        rows = np.arange(len(t))
        if sampling.groups is not None:  # One row of each arm in each cluster is independent.
            rows = np.unique(sampling.groups * arm_count + t, return_index=True)[1]
        regions = LowOverlapRegions.fit(x[rows], t[rows], arm_count, config.min_overlap_ratio)
        fractions = np.bincount(study.t, study.sampling.weights) / len(study.t)
        model = cls(weights[1:], weights[0], np.zeros(arm_count), fractions, regions, None, basis)
        return replace(model, offsets=model._predict_logs(x).mean(axis=0))

    def renumber_arms(self, arm_order: np.ndarray) -> "PropensityModel":
        """Return the same model, with its arm `i` renumbered as `arm_order[i]`."""
        old = np.argsort(arm_order)
        arrays = self.coefficients[:, old], self.intercepts[old], self.offsets[old]
        regions = replace(self.low_overlap, ratios=self.low_overlap.ratios[:, old])
        return PropensityModel(*arrays, self.arm_fractions[old], regions, arm_order, self.basis)

    def predict(self, inputs: Inputs) -> np.ndarray:
        """Return the probability of each arm at each row."""
        return np.exp(map_host_batches(self._predict_logs, inputs[TABULAR_GROUPS]))

    def predict_overlap(self, inputs: Inputs) -> np.ndarray:
        """Return each arm's local fraction of the rows over its overall fraction, at most 1."""
        sharp = map_host_batches(self.low_overlap.predict_ratios, inputs[TABULAR_GROUPS])
        return np.minimum(self.predict(inputs) / self.arm_fractions, np.minimum(sharp, 1))

    def compute_features(self, inputs: Inputs) -> np.ndarray:
        """Return the centred log odds: one column for two arms, and else one for each arm."""
        logs = map_host_batches(self._predict_logs, inputs[TABULAR_GROUPS]) - self.offsets
        logs = logs if self.arm_order is None else logs[:, self.arm_order]
        return np.diff(logs) if logs.shape[1] == 2 else logs - logs.mean(axis=1, keepdims=True)

    def _predict_logs(self, x: np.ndarray) -> np.ndarray:
        log_odds = self.basis.transform(x) @ self.coefficients + self.intercepts
        return log_softmax(log_expit(log_odds), axis=1)


def _fit_logistic(terms: np.ndarray, received: np.ndarray, sampling: SamplingDesign) -> np.ndarray:
    """Return the intercept, and then the coefficients of `terms`."""
    weights = sampling.weights
    rate = (weights @ received + 0.5) / (len(received) + 1)
    folds = sampling.assign_folds(received.astype(int), FOLD_COUNT, np.random.default_rng(0))
    if np.bincount(2 * folds + received, minlength=2 * FOLD_COUNT).min() < 2:
        return np.append(np.log(rate / (1 - rate)), np.zeros(terms.shape[1]))

    def fit_rows(penalty: float, rows: np.ndarray) -> np.ndarray:
        standard_error = np.sqrt(np.sum(weights[rows] ** 2) * rate * (1 - rate))
        model = _create_lasso(penalty * standard_error)
        model.fit(terms[rows], received[rows], weights[rows])
        return np.append(model.intercept_, model.coef_)

    def compute_log_loss(penalty: float) -> float:
        fits = np.array([fit_rows(penalty, folds != fold) for fold in range(FOLD_COUNT)])
        log_odds = (fits[:, 0] + terms @ fits[:, 1:].T)[np.arange(len(folds)), folds]
        return -weights @ log_expit(np.where(received, log_odds, -log_odds))

    penalties = PENALTIES if sampling.groups is None else CLUSTERED_PENALTIES
    return fit_rows(min(penalties, key=compute_log_loss), folds >= 0)


def _create_lasso(penalty: float) -> Any:
    """Support scikit-learn 1.10, which replaces `C` and liblinear, and its Python 3.11 releases."""
    from sklearn.linear_model import LogisticRegression  # Slow to import.

    model = LogisticRegression(l1_ratio=1, tol=1e-3, random_state=0)
    if hasattr(model, "alpha"):
        return model.set_params(alpha=penalty, solver="newton-cd")
    return model.set_params(C=1 / penalty, solver="liblinear", intercept_scaling=30)
