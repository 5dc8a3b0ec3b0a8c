"""The fitted model of a treatment with arms, and its predictions."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from cmde_jax.causal.confounders import ConfounderMarginalizer
from cmde_jax.causal.identification import Identification, identify_study
from cmde_jax.causal.level_effects import LevelEffects
from cmde_jax.causal.model import FittedModel, compute_moments, map_rows
from cmde_jax.causal.prediction import Prediction
from cmde_jax.causal.propensity import PropensityModel
from cmde_jax.causal.sampling import SamplingDesign
from cmde_jax.causal.scores import OrthogonalScores
from cmde_jax.causal.study import Study
from cmde_jax.data.inputs import Inputs
from cmde_jax.models.additive_terms import VarianceFloor
from cmde_jax.posterior import Moments, Posterior
from cmde_jax.preprocessing.table.encoder import ParsedTable

BATCH_SIZES = {"exact": 128, "ensemble": 512}


@dataclass(frozen=True)
class ArmModel(FittedModel):
    """The model of `CMDE`. Its `posterior` reads the matrix of `add_features`.

    Attributes:
        propensity: The propensity model.
        loo_predictions: Each training row's expected outcome given the other rows or clusters.
        confounders: The marginalisation over `W`, if there is one.
        level_effects: The random effects of each column of many levels.
        padding_count: The columns of zeros that follow the inputs of `posterior`.
    """

    study: Study
    propensity: PropensityModel
    loo_predictions: np.ndarray
    confounders: ConfounderMarginalizer | None
    level_effects: tuple[LevelEffects, ...]
    padding_count: int = 0

    def read_rows(self, X: Any) -> ParsedTable | Inputs:
        """Parse `X`, or return the training units if it is None.

        A plain table stays unencoded, so that `encode_rows` can take it in batches.
        """
        if X is None:
            return self.study.units
        table, modalities = self.study.modalities.split_inputs(X)
        rows = self.read_table(table)
        if not self.study.modalities.encoders:
            return rows
        return self.study.modalities.transform(encode_rows(rows), modalities)

    def read_units(self, X: Any) -> Inputs:
        """Return the rows of `X` in the groups of `study.units`."""
        return encode_rows(self.read_rows(X))

    def complete_units(self, units: Inputs) -> Inputs:
        """Return `units` in the groups of `study.inputs`, with `W` and any NaN at their means."""
        units = self.impute(units)
        return units if self.confounders is None else self.confounders.impute_confounders(units)

    def add_features(self, inputs: Inputs) -> Inputs:
        """Return complete `inputs` with the propensity features, and the trailing columns."""
        trailing = {"padding": np.zeros((len(inputs), self.padding_count), np.float32)}
        if isinstance(self.posterior, VarianceFloor):
            trailing = {"extrapolation": self.compute_extrapolation(inputs)}
        return inputs.insert({"propensity": self.propensity.compute_features(inputs)}, trailing)

    def compute_extrapolation(self, inputs: Inputs) -> np.ndarray:
        """Return the relative increase of each arm's variance floor where it lacks overlap."""
        threshold = self.config.min_overlap_ratio
        overlap = np.maximum(self.propensity.predict_overlap(inputs), threshold / self._arm_counts)
        return np.maximum(threshold / overlap - 1, 0)

    def predict(self, units: Inputs) -> Prediction:
        """Return the prediction at `units`, averaged over `W` and over missing values."""
        return self.adjust_prediction(units, self.predict_marginal(self.complete_units(units)))

    def predict_conditional(self, inputs: Inputs) -> Prediction:
        """Return the `posterior` at complete `inputs`, given each row's value of `W`."""
        moments = self._compute_moments(self.posterior, inputs, with_covariance=True)
        return Prediction(self.study.outcome, *jax.tree.leaves(moments))

    def predict_marginal(self, inputs: Inputs) -> Prediction:
        """Return the `posterior` at the result of `complete_units`, averaged over `W`."""
        prediction = self.predict_conditional(inputs)
        return self.confounders.marginalize(inputs, prediction) if self.confounders else prediction

    def adjust_prediction(self, units: Inputs, prediction: Prediction) -> Prediction:
        """Add the variance over missing values, and the level effects, to `prediction`."""

        def predict_means(_: np.ndarray, draws: np.ndarray) -> np.ndarray:
            posterior = self.approximate_posterior
            inputs = self.complete_units(units.replace(matrix=draws))
            return np.asarray(self._compute_moments(posterior, inputs, with_covariance=False).mean)

        prediction = self.add_imputation_variance(units, prediction, predict_means)
        codes = self.study.encoder.decode_many_levels(units["covariates"])
        for effects in self.level_effects:
            prediction = effects.apply(codes[effects.name], prediction)
        return prediction

    @property
    def approximate_posterior(self) -> Any:
        """A faster `posterior`, with fewer draws of the hyperparameters."""
        return self.posterior.subsample_components(self.config.approximate_draw_count)

    @functools.cached_property
    def identification(self) -> Identification:
        """The identification of the training rows."""
        return identify_study(self.study, self.propensity, self.config)

    @functools.cached_property
    def training_prediction(self) -> Prediction:
        """The `posterior` at the training rows, each with its own `W`."""
        return self.predict_conditional(self.study.inputs)

    @functools.cached_property
    def adjusted_training_prediction(self) -> Prediction:
        """What `predict` returns at the training rows, if there is no `W`."""
        return self.adjust_prediction(self.study.units, self.training_prediction)

    @property
    def loo_residuals(self) -> np.ndarray:
        """Each training row's outcome minus its entry of `loo_predictions`."""
        return self.study.y - self.loo_predictions

    @functools.cached_property
    def loo_outcomes(self) -> np.ndarray:
        """Each training row's expected outcome under every arm, with its own outcome omitted.

        Omitting a row moves its other arms in proportion to their covariance with its own.
        """
        likelihood, prediction = self.study.outcome.likelihood, self.training_prediction
        received = np.arange(len(self.study.t)), self.study.t
        latent = likelihood.link(prediction.compute_outcomes())
        shift = latent[received] - likelihood.link(self.loo_predictions)
        slopes = prediction.covariance[received] / prediction.variance[received][:, None]
        return likelihood.compute_expectation(latent - slopes * shift[:, None], 0.0)

    @property
    def training_scores(self) -> OrthogonalScores:
        """The orthogonal scores of the training rows, from `loo_outcomes`."""
        return self.identification.compute_scores(self.loo_outcomes)

    @functools.cached_property
    def variance_design(self) -> SamplingDesign:
        """The sampling design for the variance of an average.

        Without clusters, the rows at each rare level form one. They share a residual, which cancels
        in an effect as far as the weights balance the level. A common level has an indicator.
        """
        if self.study.sampling.groups is not None or not self.study.level_codes:
            return self.study.sampling
        codes = self.study.level_codes[-1]
        is_common = np.bincount(codes)[codes] / len(codes) > self.config.common_level_fraction
        labels = np.where(is_common, -1 - np.arange(len(codes)), codes)
        return replace(self.study.sampling, groups=np.unique(labels, return_inverse=True)[1])

    @functools.cached_property
    def _arm_counts(self) -> np.ndarray:
        return np.bincount(self.study.t)

    def _compute_moments(
        self, posterior: Posterior, inputs: Inputs, with_covariance: bool
    ) -> Moments:
        def compute_batch(matrix: np.ndarray) -> Moments:
            x = self.add_features(inputs.replace(matrix=matrix)).matrix
            return compute_moments(posterior, x, with_covariance)

        size = BATCH_SIZES[self.engine if with_covariance else "ensemble"]
        return map_rows(compute_batch, inputs.matrix, size)


def encode_rows(rows: ParsedTable | Inputs) -> Inputs:
    """Return the result of `ArmModel.read_rows`, or a batch of it, as inputs."""
    return rows if isinstance(rows, Inputs) else Inputs.from_arrays({"covariates": rows[:]})
