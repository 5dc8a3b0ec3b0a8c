"""A structured model's outcomes for some units under several treatments, with their covariance.

The treatments that are compared act as arms, so effects and intervals come from `Prediction`.
"""

import functools
from dataclasses import dataclass, replace

import jax
import numpy as np

from cmde_jax._utils.batching import DEVICE_BATCH_SIZE, pad_rows
from cmde_jax.causal.model import compute_moments, compute_totals, map_rows, validate_not_empty
from cmde_jax.causal.prediction import Prediction
from cmde_jax.causal.structured_model import StructuredModel
from cmde_jax.data.inputs import Inputs
from cmde_jax.posterior import Moments, Posterior
from cmde_jax.preprocessing.ordering import order_rows


@dataclass(frozen=True)
class TreatmentPredictor:
    """The predictions for `units` under `k` treatments.

    Attributes:
        model: The fitted model.
        posterior: The posterior that `model.encode_treatments` returned.
        units: The encoded units, which may hold NaN.
        treatments: The treatments' columns, of shape `(unit_count or 1, k, column_count)`.
    """

    model: StructuredModel
    posterior: Posterior
    units: Inputs
    treatments: np.ndarray

    def predict(self) -> Prediction:
        """Return the joint posterior of the `k` treatments at each unit."""

        def compute_batch(indices: np.ndarray) -> Moments:
            x = self._join_columns(indices)[:, :, None]
            return compute_totals(self.posterior, x, np.ones((*x.shape[:3], 1)))

        size = max(DEVICE_BATCH_SIZE // self.treatments.shape[1], 1)
        moments = map_rows(compute_batch, np.arange(len(self.units)), size)
        prediction = Prediction(self.model.study.outcome, *jax.tree.leaves(moments))
        return self.model.add_imputation_variance(self.units, prediction, self._predict_draws)

    def predict_means(self) -> np.ndarray:
        """Return the latent means of `predict`, which is much faster without the covariances."""
        means = self._predict_imputed_means()
        if np.isnan(self.units.matrix).any():
            for rows, shift, _ in self.model.iterate_imputations(self.units, self._predict_draws):
                means[rows] += shift
        return means

    def predict_outcomes(self) -> np.ndarray:
        """Return the scaled expected outcomes."""
        return self.predict_means() if self._is_linear else self.predict().compute_outcomes()

    def predict_averages(self, population: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the scaled mean outcome under each treatment, and the covariance of those.

        Beyond `config.covariance_row_count` units, the covariance is that of a sample's mean, which
        is conservative. With `population`, it includes the sampling of the units.
        """
        validate_not_empty(self.units)
        outcomes, slopes = self._linearize_outcomes()
        size, unit_count = self.model.config.covariance_row_count, len(self.units)
        sample = np.resize(order_rows(self._features)[:size], size)
        weights = slopes[sample].T * (np.arange(size) < unit_count) / min(size, unit_count)
        x = self._join_columns(sample).swapaxes(0, 1)
        [covariance] = compute_totals(self.posterior, x[None], weights[None, ..., None]).covariance
        centred = population * (outcomes - outcomes.mean(axis=0))
        scatter = centred.T @ centred
        for rows, _, deviations in self.model.iterate_imputations(self.units, self._predict_draws):
            scaled = np.concatenate(deviations * slopes[rows, None])
            scatter += scaled.T @ scaled / deviations.shape[1]
        return outcomes.mean(axis=0), covariance + scatter / unit_count**2

    @property
    def _is_linear(self) -> bool:
        """Whether the expected outcomes are the latent means, which need no variance."""
        return self.model.study.outcome.likelihood.is_conjugate

    @functools.cached_property
    def _features(self) -> np.ndarray:
        return self.model.add_features(self.units).matrix

    def _linearize_outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the expected outcomes and their slopes, without the treatments' covariances."""
        if self._is_linear:
            return (means := self.predict_means()), np.ones_like(means)
        columns = np.split(self.treatments, self.treatments.shape[1], axis=1)
        singles = [replace(self, treatments=column).predict() for column in columns]
        outcomes = np.hstack([single.compute_outcomes() for single in singles])
        return outcomes, np.hstack([single.compute_slopes() for single in singles])

    def _predict_draws(self, rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
        posterior = self.posterior.subsample_components(self.model.config.approximate_draw_count)
        treatments = self.treatments if len(self.treatments) == 1 else self.treatments[rows]
        units = self.units.replace(matrix=draws)
        return TreatmentPredictor(self.model, posterior, units, treatments)._predict_imputed_means()

    def _predict_imputed_means(self) -> np.ndarray:
        k = self.treatments.shape[1]

        def compute_batch(indices: np.ndarray) -> Moments:
            rows, options = divmod(indices, k)
            x = np.hstack([_gather(self._features, rows), _gather(self.treatments, rows, options)])
            return compute_moments(self.posterior, x, with_covariance=False)

        moments = map_rows(compute_batch, np.arange(len(self.units) * k), DEVICE_BATCH_SIZE)
        return np.asarray(moments.mean).reshape(-1, k)

    def _join_columns(self, indices: np.ndarray) -> np.ndarray:
        """Return the posterior's input for each unit in `indices` under each treatment."""
        x = np.repeat(_gather(self._features, indices)[:, None], self.treatments.shape[1], axis=1)
        return np.concatenate([x, _gather(self.treatments, indices)], axis=2)


def _gather(array: np.ndarray, rows: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    """Index `array`. A single row serves every unit, and an empty array yields zeros as padding."""
    array = array if len(array) else pad_rows(array, 1)
    return array[rows % len(array), *indices]
