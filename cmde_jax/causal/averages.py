"""Doubly robust averages over any target rows.

An arm's mean over the target is the model's, plus the leave-one-out residuals of that arm's
training rows under balancing weights. The residuals hold what the prior shrank away.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cmde_jax._utils.batching import pad_rows
from cmde_jax.causal.arm_model import ArmModel
from cmde_jax.causal.balancing import compute_balancing_weights
from cmde_jax.causal.matching import count_matching_rows
from cmde_jax.causal.model import compute_totals, validate_not_empty
from cmde_jax.causal.prediction import Estimate, compute_critical_value, estimate_difference
from cmde_jax.causal.risk_ratios import estimate_risk_ratio
from cmde_jax.causal.scores import OrthogonalScores
from cmde_jax.causal.study import TABULAR_GROUPS
from cmde_jax.data.inputs import Inputs
from cmde_jax.models.additive_terms import VarianceFloor
from cmde_jax.preprocessing.ordering import project_rows


@dataclass(frozen=True)
class Averages:
    """Each arm's mean outcome over a target, in scaled units.

    Attributes:
        model: The fitted model.
        inputs: The rows of the target.
        slopes: The derivatives of `means` with respect to the latent values at `inputs`.
        weights: The balancing weight of each training row.
        means: The mean of each arm.
        deviations: The first-order change in `means` that is due to sampling each row of the
            target. If that consists of training rows, there is one for every training row.
        new_covariance: None for training rows. For new rows, the covariance of `means` that is due
            to their missing values and the random effects of their levels.
    """

    model: ArmModel
    inputs: Inputs
    slopes: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    new_covariance: np.ndarray | None = None

    @classmethod
    def from_units(cls, model: ArmModel, units: Inputs) -> Self:
        """Average over `units`. Training rows are recognised, and bring their weights and `W`."""
        validate_not_empty(units)
        frames = (pd.DataFrame(u[TABULAR_GROUPS], copy=False) for u in (model.study.units, units))
        if (counts := count_matching_rows(*frames)) is None:
            return cls._from_new_units(model, units)
        averages = cls.from_training_weights(model, model.study.sampling.weights * counts)
        # The weight of one row of `units` is spread over all the training rows that equal it.
        scales = np.sqrt(np.where(counts > 0, counts, 1))
        return replace(averages, deviations=averages.deviations / scales[:, None])

    @classmethod
    def from_training_weights(cls, model: ArmModel, target_weights: np.ndarray) -> Self:
        """Average over the training rows, with a weight for each."""
        target_weights = target_weights / target_weights.sum()
        weights = compute_balancing_weights(model.identification, target_weights)
        study = model.study
        slopes = model.training_prediction.compute_slopes()
        representer = len(weights) * weights
        scores = OrthogonalScores(model.loo_outcomes, study.t, model.loo_residuals, representer)
        return cls._from_scores(model, scores, study.inputs, slopes, target_weights)

    @classmethod
    def _from_new_units(cls, model: ArmModel, units: Inputs) -> Self:
        study = model.study
        inputs = model.complete_units(units)
        main = model.predict_marginal(inputs)
        adjusted = model.adjust_prediction(units, main)
        level_counts, level_ratios = 1, 1.0
        training_codes = study.encoder.decode_many_levels(study.inputs["covariates"])
        for name, codes in study.encoder.decode_many_levels(units["covariates"]).items():
            # Index 0 of `counts` is for the levels that training did not have.
            counts = np.bincount(codes + 1, minlength=len(study.t) + 1)
            known = training_codes[name]
            level_counts = np.maximum(level_counts, counts[codes + 1])
            ratios = counts[known + 1] / np.bincount(known)[known] * len(known) / len(codes)
            level_ratios *= ratios + model.config.other_level_ratio + counts[0] / len(codes)
        uniform = np.full(len(units), 1 / len(units))
        weights = compute_balancing_weights(model.identification, uniform, inputs, level_ratios)
        residuals = model.loo_residuals
        if model.level_effects:  # The target's outcomes already include the level effects.
            offsets = model.adjusted_training_prediction.compute_outcomes()
            offsets = offsets - model.training_prediction.compute_outcomes()
            residuals = residuals - offsets[np.arange(len(study.t)), study.t]
        outcomes = adjusted.compute_outcomes()
        scores = OrthogonalScores(outcomes, study.t, residuals, len(weights) * weights)
        averages = cls._from_scores(model, scores, inputs, adjusted.compute_slopes(), uniform)
        # The rows of one level share its error, so each counts as often as the level occurs.
        slopes, added = averages.slopes, adjusted.covariance - main.covariance
        covariance = np.einsum("na,nb,nab->ab", (level_counts * slopes.T).T, slopes, added)
        return replace(averages, new_covariance=covariance)

    @classmethod
    def _from_scores(
        cls, model: ArmModel, scores: OrthogonalScores, inputs: Inputs, slopes: Any, target: Any
    ) -> Self:
        """Average `scores` over `inputs`, whose weights are `target`."""
        likelihood, weights = model.study.outcome.likelihood, scores.representer / len(scores.t)
        means = likelihood.constrain_means(scores.compute_means(target), model.study.sample_means)
        deviations = target[:, None] * (scores.outcomes - target @ scores.outcomes)
        rows = slice(None) if target.all() else target > 0
        slopes = (target[:, None] * slopes)[rows]
        return cls(model, inputs.take(rows), slopes, weights, means, deviations)

    def compute_effect(self, t0: int, t1: int) -> float:
        """Return the difference of two means without its interval, which is much faster."""
        return float(self.model.study.outcome.scale * (self.means[t1] - self.means[t0]))

    def estimate_effect(self, t0: int, t1: int, alpha: float, population: bool = True) -> Estimate:
        """Return the difference of two means. See `CMDE.ate_interval` for `population`."""
        arms = np.eye(len(self.means))
        signs = arms[t1] - arms[t0]
        variance = self._compute_variance(signs, alpha, population)
        return estimate_difference(self.model.study.outcome, signs @ self.means, variance, alpha)

    def estimate_ratio(self, t0: int, t1: int, alpha: float, population: bool = True) -> Estimate:
        """Return the ratio of two risks. Its interval covers with few events, or none."""
        arms = np.eye(len(self.means))[[t0, t1]]
        gradients = (*arms, arms[1] - arms[0])
        v0, v1, joint = (self._compute_variance(g, alpha, population) for g in gradients)
        # Kish's effective row count of each arm bounds the count that its variance implies.
        sizes = 1 / np.bincount(self.model.study.t, self.weights**2)[[t0, t1]]
        covariance = np.array([[v0, (v0 + v1 - joint) / 2], [(v0 + v1 - joint) / 2, v1]])
        return estimate_risk_ratio(self.means[[t0, t1]], covariance, sizes, alpha)

    def _compute_variance(self, gradient: np.ndarray, alpha: float, population: bool) -> Any:
        """Return the variance of `gradient · means` from sampling, imbalance and extrapolation."""
        extrapolation = 0.0
        if isinstance(posterior := self.model.posterior, VarianceFloor):
            sds = np.sqrt(
                np.asarray(posterior.floor) * self.model.compute_extrapolation(self.inputs)
            )
            extrapolation = gradient**2 @ np.sum(self.slopes * sds, axis=0) ** 2
        deviations = population * self.deviations @ gradient
        if self.new_covariance is None:
            sampling = self._compute_sandwich(gradient, alpha, deviations)
        else:
            sampling = self._compute_sandwich(gradient, alpha, 0) + deviations @ deviations
            sampling += gradient @ self.new_covariance @ gradient
        return sampling + self._compute_imbalance(gradient) + extrapolation

    def _compute_sandwich(self, gradient: np.ndarray, alpha: float, deviations: Any) -> float:
        """Return the sandwich variance of the weighted residuals plus the `deviations`."""
        model, t, design = self.model, self.model.study.t, self.model.variance_design
        weights, residuals = self.weights * gradient[t], model.loo_residuals
        noise = model.study.outcome.likelihood.estimate_noise(residuals, model.loo_predictions, t)
        # A few residuals can all be small by chance, so a very small arm borrows from the others.
        borrowed = np.maximum(1 - (np.bincount(t) - 1) / model.config.small_arm_row_count, 0)
        noise = noise + noise.mean() * borrowed[t]
        if design.groups is None or not gradient.any():
            return weights**2 @ noise + np.sum(np.square(deviations))
        influence = weights * residuals + deviations
        sums, sizes = design.sum_by_group(np.stack([influence, np.abs(weights)], 1)).T
        # Student's t, on the effective number of clusters, replaces the normal distribution.
        degrees_of_freedom = max(np.sum(sizes**2) ** 2 / np.sum(sizes**4) - 1, 1)
        factor = (stdtrit(degrees_of_freedom, alpha / 2) / compute_critical_value(alpha)) ** 2
        return factor * (sums @ sums + max(weights**2 @ (noise - residuals**2), 0))

    def _compute_imbalance(self, gradient: np.ndarray) -> float:
        """Return the posterior variance of the target's mean minus the weighted training rows'.

        It grows where the arms do not overlap. Many rows are subsampled twice, independently, so
        that the covariance of the two totals excludes the variance of the subsampling.
        """
        model, study, size = self.model, self.model.study, self.model.config.covariance_row_count
        likelihood = study.outcome.likelihood
        rng = np.random.default_rng(0)
        slopes = likelihood.compute_slope(likelihood.link(model.loo_predictions), 0.0)
        training = -(self.weights * slopes)[:, None] * np.diag(gradient)[study.t]
        sets = (self.inputs.matrix, self.slopes * gradient), (study.inputs.matrix, training)
        samples = [_subsample_total(*rows, study.arm_order, size, rng) for rows in 2 * sets]
        x, weights = map(np.vstack, zip(*samples, strict=True))
        x = model.add_features(study.inputs.replace(matrix=x)).matrix
        pairs = (stack.reshape(1, 2, 2 * size, -1) for stack in (x, weights))
        [covariance] = compute_totals(model.approximate_posterior, *pairs).covariance
        return max(float(covariance[0, 1]), 0.0)


def _subsample_total(
    x: np.ndarray, weights: np.ndarray, arm_order: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return `size` rows whose weighted total is unbiased: all of them padded, or a sample."""
    mass = np.abs(weights).sum(axis=1)
    if len(x) <= size or not mass.any():
        return pad_rows((x[:size], weights[:size]), size)
    # Systematic sampling, arm by arm, keeps each arm's total weight almost exact.
    keys = rng.uniform(100, 200) * project_rows(x) % 1  # These do not depend on the row order.
    order = np.lexsort((keys, *(weights[:, arm_order] != 0).T))
    points = (rng.random() + np.arange(size)) / size * mass.sum()
    rows = order[np.searchsorted(np.cumsum(mass[order])[:-1], points, side="right")]
    return x[rows], weights[rows] * (mass.sum() / size / mass[rows])[:, None]
