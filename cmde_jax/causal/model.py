"""What all fitted models share: a posterior, its evaluation in batches, and missing values."""

import functools
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from cmde_jax._utils.batching import map_padded_batches
from cmde_jax._utils.progress import show_progress
from cmde_jax._utils.threads import create_thread_pool
from cmde_jax.causal.config import EstimationConfig
from cmde_jax.causal.imputation import Imputer, Offsets, PredictMeans, find_missing
from cmde_jax.causal.prediction import Prediction
from cmde_jax.causal.study import BaseStudy
from cmde_jax.data.inputs import Inputs
from cmde_jax.errors import InputError
from cmde_jax.posterior import Moments, Posterior, compute_means
from cmde_jax.preprocessing.table.encoder import ParsedTable

MAX_WORKER_COUNT = 4  # The batches that are predicted in parallel.


@dataclass(frozen=True)
class FittedModel:
    """All that prediction reads.

    Attributes:
        study: The training data and its encoders.
        posterior: The distribution of the latent function that is reported.
        engine: The name of the engine that fitted it.
        config: The constants of predictions and averages.
    """

    study: BaseStudy
    posterior: Posterior
    engine: str
    config: EstimationConfig

    def read_table(self, table: Any) -> ParsedTable:
        """Parse new rows. A value with no encoding becomes NaN, if the model imputes."""
        fill_value = np.nan if self.config.imputation_count else 0
        return replace(self.study.encoder.read(table), fill_value=fill_value)

    def impute(self, units: Inputs) -> Inputs:
        """Return `units` with each NaN replaced by its mean given the other columns."""
        has_nan = np.isnan(units.matrix).any()
        return units.replace(matrix=self._imputer.impute(units.matrix)) if has_nan else units

    def iterate_imputations(self, units: Inputs, predict: PredictMeans) -> Offsets:
        """Yield the batches of `Imputer.iterate_offsets`, if any row of `units` is incomplete."""
        is_missing = find_missing(units.matrix, self.study.column_indices)
        if self.config.imputation_count and is_missing.any():
            yield from self._imputer.iterate_offsets(units.matrix, predict)

    def add_imputation_variance(
        self, units: Inputs, prediction: Prediction, predict: PredictMeans
    ) -> Prediction:
        """Return `prediction`, which is at `impute(units)`, averaged over the missing values."""
        mean, covariance = prediction.mean, prediction.covariance
        for rows, shift, deviations in self.iterate_imputations(units, predict):
            if mean is prediction.mean:  # A complete table needs no copy.
                mean, covariance = mean.copy(), covariance.copy()
            mean[rows] += shift
            covariance[rows] += self._imputer.compute_covariance(deviations)
        return replace(prediction, mean=mean, covariance=covariance)

    @functools.cached_property
    def _imputer(self) -> Imputer:
        return Imputer.fit(self.study.units.matrix, self.study.column_indices, self.config)


def get_dtype(posterior: Posterior) -> np.dtype:
    """Return the precision of `posterior`: float64 for the exact engine, and else float32."""
    return max(leaf.dtype for leaf in jax.tree.leaves(posterior) if leaf.dtype.kind == "f")


def compute_moments(posterior: Posterior, x: np.ndarray, with_covariance: bool = True) -> Moments:
    """Return the moments at the rows of `x`. Omitting the covariance is much faster."""
    return _evaluate(posterior, _get_moments if with_covariance else compute_means, x)


def compute_totals(posterior: Posterior, x: np.ndarray, weights: np.ndarray) -> Moments:
    """Return `posterior.totals` for each entry of the leading axis of `x` and `weights`."""
    return _evaluate(posterior, _map_totals, x, weights)


def map_rows(function: Callable[[np.ndarray], Moments], rows: np.ndarray, size: int) -> Moments:
    """Apply `function` to padded batches of `size` of the `rows`, a few batches in parallel."""
    with create_thread_pool(MAX_WORKER_COUNT if len(rows) > size else 1) as pool:

        def map_batches(run: Callable[[int], Any], starts: range) -> Iterable[Any]:
            return show_progress(pool.map(run, starts), "Predicting", len(starts))

        return map_padded_batches(function, rows, size, map_batches)


def validate_not_empty(rows: Sized) -> None:
    """Raise `InputError` if there are no `rows` to average over."""
    if len(rows) == 0:
        raise InputError("X has no rows to average over. Check the filter that selected them.")


def _evaluate(posterior: Posterior, function: Callable, *arrays: np.ndarray) -> Moments:
    """Apply `function` to the components of `posterior` at its precision, and return float64."""
    dtype = get_dtype(posterior)
    with jax.enable_x64(dtype == np.float64):
        inputs = jax.device_put([array.astype(dtype) for array in arrays])
        moments = posterior.map_components(lambda component: function(component, *inputs))
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), moments)


def _get_moments(posterior: Posterior, x: jax.Array) -> Moments:
    return posterior.moments(x)


@jax.jit
def _map_totals(posterior: Posterior, x: jax.Array, weights: jax.Array) -> Moments:
    return jax.vmap(posterior.totals)(x, weights)
