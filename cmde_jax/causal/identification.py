"""The assumption under which effects are identified, and the propensities that follow from it."""

import abc
import functools
from dataclasses import dataclass

import numpy as np

from cmde_jax.causal.config import EstimationConfig
from cmde_jax.causal.propensity import PropensityModel
from cmde_jax.causal.scores import OrthogonalScores
from cmde_jax.causal.study import Study

MIN_ARM_UNIT_COUNT = 20  # An arm with fewer independent units gets a warning.
MAX_UNSUPPORTED_FRACTION = 0.05  # So does one that lacks overlap in this fraction of the rows.
MIN_PROPENSITY = 1e-6  # This keeps the scores finite.
SINGLE_ARM_LEVEL_WEIGHT = 1e-6


@dataclass(frozen=True)
class Identification(abc.ABC):
    """The propensities and the overlap of a study, under an identifying assumption.

    Attributes:
        study: The rows.
        propensity_model: The model of their arms.
        config: The bounds on the propensities and on the overlap.
    """

    study: Study
    propensity_model: PropensityModel
    config: EstimationConfig

    @property
    @abc.abstractmethod
    def propensities(self) -> np.ndarray:
        """The probability of each arm at each row."""

    @property
    @abc.abstractmethod
    def overlap_ratios(self) -> np.ndarray:
        """Each arm's probability at each row, relative to its overall fraction."""

    @property
    def bounded_propensities(self) -> np.ndarray:
        """The `propensities` as they are used in a denominator."""
        return self.propensities

    @functools.cached_property
    def lacks_overlap(self) -> np.ndarray:
        """For each row and arm, whether almost no similar row received that arm."""
        return self.overlap_ratios < self.config.min_overlap_ratio

    def adjust_weights(self, weights: np.ndarray) -> np.ndarray:
        """Return the inverse propensity `weights` unchanged. A subclass may rebalance them."""
        return weights

    def compute_scores(self, outcomes: np.ndarray) -> OrthogonalScores:
        """Return the scores in the outcome's unit, given scaled out-of-sample `outcomes`."""
        y, outcomes = map(self.study.outcome.inverse_transform, (self.study.y, outcomes))
        propensities = np.maximum(self.bounded_propensities, MIN_PROPENSITY)
        return OrthogonalScores.from_propensities(self.study.t, y, outcomes, propensities)

    def list_warnings(self) -> list[str]:
        """Return a message for each arm with too few units, or with too little overlap."""
        sampling, messages = self.study.sampling, []
        unit = "row" if sampling.groups is None else "cluster"
        for arm, label in enumerate(self.study.arms.labels):
            totals = sampling.sum_by_group(sampling.weights * (self.study.t == arm))
            if (count := round(totals.sum() ** 2 / np.sum(totals**2))) < MIN_ARM_UNIT_COUNT:
                messages.append(
                    f"Arm {label!r} has an effective sample size of {count} {unit}(s), so its "
                    "effects are very uncertain."
                )
            fraction = np.average(self.lacks_overlap[:, arm], weights=sampling.weights)
            if fraction >= MAX_UNSUPPORTED_FRACTION:
                messages.append(
                    f"Overlap is poor: {fraction:.0%} of the rows have almost no counterpart in "
                    f"arm {label!r}. Their effects are extrapolated. Prefer an average over the "
                    "other rows."
                )
        return messages


class Unconfounded(Identification):
    """The covariates hold every confounder, and the propensities are estimated from them."""

    @functools.cached_property
    def propensities(self) -> np.ndarray:
        return self.propensity_model.predict(self.study.inputs)

    @property
    def overlap_ratios(self) -> np.ndarray:
        return self.propensity_model.predict_overlap(self.study.inputs)

    @property
    def bounded_propensities(self) -> np.ndarray:
        row_count = max(len(self.study.t), 2)
        bound = self.config.propensity_bound / (np.sqrt(row_count) * np.log(row_count))
        return self.propensities.clip(np.minimum(bound, self.propensity_model.arm_fractions / 2))

    def adjust_weights(self, weights: np.ndarray) -> np.ndarray:
        """Equalise the arms' total `weights` within each level of each high-cardinality column.

        The level's baseline then cancels between those arms. A level with one arm has no
        contrast, so its rows keep a negligible weight.
        """
        t = self.study.t
        for codes in self.study.level_codes:
            totals = np.zeros((codes.max() + 1, t.max() + 1))
            np.add.at(totals, (codes, t), weights)
            targets = np.min(totals, axis=1, where=totals > 0, initial=1)
            targets *= np.where(np.count_nonzero(totals, axis=1) > 1, 1, SINGLE_ARM_LEVEL_WEIGHT)
            weights = weights * targets[codes] / totals[codes, t]
            weights = weights / np.bincount(t, weights)[t]
        return weights


class KnownPropensity(Identification):
    """The arms were randomised with the probabilities that the user passed."""

    @property
    def propensities(self) -> np.ndarray:
        return np.asarray(self.study.sampling.propensities)

    @property
    def overlap_ratios(self) -> np.ndarray:
        return self.propensities / self.propensity_model.arm_fractions


def identify_study(
    study: Study, propensity_model: PropensityModel, config: EstimationConfig
) -> Identification:
    """Return the identification that the sampling design of `study` implies."""
    cls = Unconfounded if study.sampling.propensities is None else KnownPropensity
    return cls(study, propensity_model, config)
