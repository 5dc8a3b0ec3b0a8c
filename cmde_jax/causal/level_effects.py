"""Random effects of the levels of a categorical column, fitted to leave-one-out residuals.

A residual is `b[level] + c[level, arm] + ε`. The prior of the main model has no indicator for most
levels of a column of many, so this supplies their baselines, their effects and the uncertainty in
both. The cost is linear in the rows.

`c` sums to zero over the arms, and is estimated only from differences within each level. The main
model learns part of a level's mean, so the mean of its residuals says nothing about `c`.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from cmde_jax.causal.prediction import Prediction
from cmde_jax.causal.study import Study
from cmde_jax.preprocessing.table.encoder import CategoricalColumn

# The variances of `b` and `c`, as ratios to that of `ε`. Each is zero with prior probability 1/2.
VARIANCE_RATIOS = np.append(0, np.geomspace(1e-3, 100, 16))
LOG_PRIOR = np.log(np.append(16, np.ones(16)))


@dataclass(frozen=True)
class LevelEffects:
    """The posterior of `b + c` over the arms, for each level of the column `name`.

    The last entry of `mean` and `covariance` is the prior. An unseen level has the index -1.
    """

    name: str
    mean: np.ndarray
    covariance: np.ndarray

    def apply(self, codes: np.ndarray, prediction: Prediction) -> Prediction:
        """Return `prediction` with the effects of each row's level added."""
        # The main model is marginal over the level, so that marginalisation is inverted first.
        prior_variance = np.diag(self.covariance[-1])
        scale, shift = prediction.outcome.likelihood.compute_marginal_map(prior_variance)
        mean = (prediction.mean - shift) * scale
        covariance = prediction.covariance + self.covariance[codes]
        return replace(prediction, mean=mean + self.mean[codes], covariance=covariance)


def fit_level_effects(study: Study, loo_predictions: np.ndarray) -> tuple[LevelEffects, ...]:
    """Fit each column of `X` with many levels, in turn, to the residuals of the earlier ones."""
    residuals, likelihood = study.y - loo_predictions, study.outcome.likelihood
    residuals, precisions = likelihood.compute_working_response(residuals, loo_predictions)
    weights, fitted = study.sampling.weights * precisions, []
    columns = [c for c in study.encoder.columns if isinstance(c, CategoricalColumn)]
    level_counts = {column.name: len(column.all_levels) for column in columns}
    for name, codes in study.encoder.decode_many_levels(study.inputs["covariates"]).items():
        mean, covariance = _fit_column(codes, level_counts[name], study.t, residuals, weights)
        residuals = residuals - mean[codes, study.t]
        fitted.append(LevelEffects(name, mean, covariance))
    return tuple(fitted)


def _fit_column(
    codes: np.ndarray, level_count: int, t: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mean and covariance of `b + c`, for each level and then the prior."""
    arm_count = t.max() + 1
    counts, sums = np.zeros((2, level_count + 1, arm_count))
    np.add.at(counts, (codes, t), weights)
    np.add.at(sums, (codes, t), weights * residuals)
    totals = np.maximum(counts.sum(axis=1, keepdims=True), 1e-30)
    level_means = sums.sum(axis=1, keepdims=True) / totals
    identity = np.eye(arm_count)
    c_mean, c_covariance = _compute_posterior(
        counts[..., None] * (identity - (counts / totals)[:, None]),
        sums - counts * level_means,
        identity - 1 / arm_count,
        weights @ (residuals - level_means[codes, 0]) ** 2,
        max(len(t) - len(np.unique(codes)), 1),
    )
    b_mean, b_covariance = _compute_posterior(
        totals[..., None],
        np.sum(sums - counts * c_mean, axis=1, keepdims=True),
        np.ones((1, 1)),
        weights @ (residuals - c_mean[codes, t]) ** 2,
        len(t),
    )
    return b_mean + c_mean, b_covariance + c_covariance


def _compute_posterior(
    information: np.ndarray, scores: np.ndarray, shape: np.ndarray, squares: float, dof: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each level's posterior mean and covariance, at the posterior mean variance ratio.

    Args:
        information: Each level's `ZᵀZ`, where `Z` is the design matrix of its random effects.
        scores: Each level's `Zᵀr`, where `r` are the residuals.
        shape: The prior covariance of the random effects, up to the ratio and the noise variance.
        squares: The sum of the squares of `r`.
        dof: The degrees of freedom of `r`.
    """

    def condition_levels(ratio: float) -> tuple[float, np.ndarray, np.ndarray]:
        system = np.eye(len(shape)) + ratio * shape @ information
        covariance = np.linalg.solve(system, ratio * shape[None])
        mean = np.einsum("lab,lb->la", covariance, scores)
        noise = max(squares - np.sum(mean * scores), 1e-30) / dof
        log_likelihood = -(np.sum(np.linalg.slogdet(system)[1]) + dof * np.log(noise)) / 2
        return log_likelihood, mean, noise * covariance

    probabilities = softmax(LOG_PRIOR + [condition_levels(ratio)[0] for ratio in VARIANCE_RATIOS])
    return condition_levels(probabilities @ VARIANCE_RATIOS)[1:]
