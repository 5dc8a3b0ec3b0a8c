"""Diagnostics of the identifying assumptions: overlap, balance and unobserved confounding."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from cmde_jax.causal.balancing import compute_balancing_weights
from cmde_jax.causal.prediction import compute_critical_value
from cmde_jax.causal.sampling import SamplingDesign
from cmde_jax.causal.scores import OrthogonalScores
from cmde_jax.errors import InputError
from cmde_jax.evaluation.frames import build_design_matrix, concat_by_arm, decode_covariates
from cmde_jax.evaluation.protocol import FittedEstimator
from cmde_jax.evaluation.statistics import attach_standard_errors

MAX_ROBUSTNESS_VALUE = 0.9999  # It bounds the root search, as the bias is infinite at an R² of 1.
MIN_BIAS = 1e-300  # The influence function divides by the bias.


def overlap(estimator: FittedEstimator) -> pd.DataFrame:
    """Report the propensities of the training rows, and which rows lack overlap.

    Args:
        estimator: A fitted `CMDE`.

    Returns:
        Each training row's `arm`, a `propensity_ARM` for every arm, and `answerable`, which is
        False if some arm has under a tenth of its overall frequency among similar rows.
    """
    model, labels = estimator.model_, estimator.model_.study.arms.labels
    columns = [f"propensity_{arm}" for arm in labels]
    frame = pd.DataFrame(model.identification.propensities, columns=columns)
    frame.insert(0, "arm", np.array(labels, dtype=object)[model.study.t])
    return frame.assign(answerable=~model.identification.lacks_overlap.any(axis=1))


def balance(estimator: FittedEstimator) -> pd.DataFrame:
    """Compute the standardised mean difference between each treated arm and the control.

    Differences beyond 0.1 are commonly considered large.

    Args:
        estimator: A fitted `CMDE`.

    Returns:
        One row per `treatment` and `column` of `X` or `W`, with the difference `before` and `after`
        applying the balancing weights of the average effect.
    """
    study, identification = estimator.model_.study, estimator.model_.identification
    terms = build_design_matrix(decode_covariates(study, confounders=True))
    x = terms.to_numpy()
    weights = study.sampling.weights
    arm_masks = np.eye(len(study.arms.labels))[study.t].T
    arm_weights = arm_masks * weights / (arm_masks @ weights)[:, None]
    balancing_weights = compute_balancing_weights(identification, weights / weights.sum())
    raw_means, balanced_means = arm_weights @ x, arm_masks * balancing_weights @ x
    variances = arm_weights @ (x - raw_means[study.t]) ** 2

    def build_frame(arm: int) -> pd.DataFrame:
        pooled_std = np.sqrt((variances[0] + variances[arm]) / 2)
        differences = [means[arm] - means[0] for means in (raw_means, balanced_means)]
        before, after = differences / np.where(pooled_std > 0, pooled_std, 1)
        return pd.DataFrame({"column": terms.columns, "before": before, "after": after})

    return concat_by_arm(study, build_frame)


class OmittedVariableBias(NamedTuple):
    """An average effect, and a bound on the bias that an omitted confounder can cause in it.

    The bound is that of Chernozhukov, Cinelli, Newey et al. (2022).

    Attributes:
        effect: The average effect.
        bias: The bound at a confounding strength of 1. Its square is the residual variance times
            the second moment of the Riesz representer.
        influence: The influence of each row on `effect` and on `bias`, in two columns.
        sampling: The weights and clusters of the rows.
    """

    effect: float
    bias: float
    influence: np.ndarray
    sampling: SamplingDesign

    @classmethod
    def from_scores(cls, scores: OrthogonalScores, arm: int, sampling: SamplingDesign) -> Self:
        """Estimate the effect of the arm with index `arm` against the control, and its bias."""
        identity = np.eye(scores.outcomes.shape[1])
        contrast = identity[arm] - identity[0]
        plug_in = (scores.representer * contrast[scores.t]) ** 2
        debiased = 2 / np.asarray(scores.propensities) @ contrast**2 - plug_in
        squares = debiased if sampling.weights @ debiased > 0 else plug_in
        terms = np.stack([scores.values @ contrast, scores.residuals**2, squares], 1)
        effect, variance, moment = np.average(terms, axis=0, weights=sampling.weights)
        bias = max(np.sqrt(variance * moment), MIN_BIAS)
        jacobian = np.array([[1, 0], [0, moment / bias / 2], [0, variance / bias / 2]])
        return cls(effect, bias, (terms - [effect, variance, moment]) @ jacobian, sampling)

    def compute_bounds(self, outcome_r2: float, treatment_r2: float, z_score: float) -> np.ndarray:
        """Return the lowest and highest effect, each widened by `z_score` standard errors.

        `outcome_r2` and `treatment_r2` are the partial R² of the confounder with each variable.
        """
        strength = np.sqrt(outcome_r2 * treatment_r2 / (1 - treatment_r2))
        coefficients = np.array([[1, 1], [-strength, strength]])
        bounds = [self.effect, self.bias] @ coefficients
        estimates = attach_standard_errors(bounds, self.influence @ coefficients, self.sampling)
        return bounds + z_score * estimates.standard_error * [-1, 1]

    def find_robustness_value(self, z_score: float) -> float:
        """Return the lowest partial R², with both variables, at which a bound reaches zero."""

        def compute_distance(r2: float) -> float:
            lower, upper = self.compute_bounds(r2, r2, z_score)
            return max(lower, -upper)

        if compute_distance(0) <= 0:
            return 0.0
        if compute_distance(MAX_ROBUSTNESS_VALUE) > 0:
            return MAX_ROBUSTNESS_VALUE
        return brentq(compute_distance, 0, MAX_ROBUSTNESS_VALUE)


def sensitivity(
    estimator: FittedEstimator,
    outcome_share: float = 0.03,
    treatment_share: float = 0.03,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Bound each arm's average effect, supposing that a confounder is missing from the covariates.

    The method is that of Chernozhukov, Cinelli, Newey et al. (2022).

    Args:
        estimator: A fitted `CMDE`.
        outcome_share: The fraction of the outcome's residual variation that the confounder
            explains.
        treatment_share: The same fraction for the treatment.
        alpha: The interval from `lower` to `upper` covers with probability `1 - alpha`.

    Returns:
        One row per `treatment`, with its `ate`. `lowest` and `highest` bound the effect under that
        confounder, and `lower` and `upper` add the sampling error. If both fractions equal
        `robustness_value`, a bound reaches zero. At `robustness_value_interval`, the interval does.
    """
    if not (0 <= outcome_share < 1 and 0 <= treatment_share < 1):
        raise InputError(
            f"outcome_share and treatment_share must be in [0, 1), but got {outcome_share} and "
            f"{treatment_share}. Use 0.03 for 3%."
        )
    study, scores = estimator.model_.study, estimator.model_.training_scores
    z_score = compute_critical_value(alpha)

    def build_frame(arm: int) -> pd.DataFrame:
        bias = OmittedVariableBias.from_scores(scores, arm, study.sampling)
        bias = bias._replace(effect=estimator.ate(T1=study.arms.labels[arm]))
        row = {"ate": bias.effect, "robustness_value": bias.find_robustness_value(0)}
        row["robustness_value_interval"] = bias.find_robustness_value(z_score)
        row["lowest"], row["highest"] = bias.compute_bounds(outcome_share, treatment_share, 0)
        row["lower"], row["upper"] = bias.compute_bounds(outcome_share, treatment_share, z_score)
        return pd.DataFrame([row])

    return concat_by_arm(study, build_frame)
