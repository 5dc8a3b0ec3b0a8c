"""Effects, risk ratios and averages of a treatment with arms, for rows as the user passes them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cmde_jax._utils.cache import LastResultCache
from cmde_jax.causal.arm_model import ArmModel, encode_rows
from cmde_jax.causal.averages import Averages
from cmde_jax.causal.prediction import Estimate, Prediction
from cmde_jax.data.inputs import Inputs
from cmde_jax.errors import InputError

BATCH_SIZE = 65_536  # The rows whose posterior is held at once, for a narrow table.

Pairs = Sequence[tuple[Any, Any]]  # Each pair is a `T0` and a `T1`.


class ArmEstimands:
    """The estimands of `model`. The last prediction and the last averages are cached."""

    def __init__(self, model: ArmModel) -> None:
        self.model = model
        self._predictions = LastResultCache[Prediction]()
        self._averages = LastResultCache[Averages]()

    def predict_effects(self, X: Any, T0: Any, T1: Any) -> np.ndarray:
        """Return each row's effect of `T1` against `T0`."""
        return self.tabulate_effects(X, [(T0, T1)], 0.05, field_count=1)[0]

    def estimate_effects(self, X: Any, T0: Any, T1: Any, alpha: float) -> Estimate:
        """Return each row's effect with its interval."""
        return Estimate(*self.tabulate_effects(X, [(T0, T1)], alpha))

    def predict_average(self, X: Any, T0: Any, T1: Any) -> float:
        """Return the average effect over the rows."""
        [t0], [t1] = self._read_pair(T0, T1, row_count=1)
        return self._get_averages(X).compute_effect(t0, t1)

    def estimate_average(
        self, X: Any, T0: Any, T1: Any, alpha: float, population: bool
    ) -> Estimate:
        """Return the average effect with its interval."""
        [t0], [t1] = self._read_pair(T0, T1, row_count=1)
        return self._get_averages(X).estimate_effect(t0, t1, alpha, population)

    def tabulate_effects(
        self, X: Any, pairs: Pairs, alpha: float, field_count: int = 3
    ) -> np.ndarray:
        """Return the first `field_count` fields of each pair's `Estimate`, stacked as rows."""
        study = self.model.study
        if X is None and not (study.encoder.names or study.modalities.input_count):
            averages = [self.estimate_average(X, *p, alpha, True)[:field_count] for p in pairs]
            return np.reshape(averages, (-1, 1))  # With no covariates, there is only one effect.
        return self._map_batches(X, pairs, lambda p, *t: p.estimate_effect(*t, alpha)[:field_count])

    def estimate_ratios(self, X: Any, T0: Any, T1: Any, alpha: float) -> Estimate:
        """Return each row's risk under `T1` divided by that under `T0`."""
        if not self.model.study.outcome.likelihood.has_risk_ratio:
            raise InputError("A risk ratio needs an outcome with two values. Use effect instead.")
        has_no_events = self.model.study.sample_means == 0

        def estimate_batch(prediction: Prediction, t0: np.ndarray, t1: np.ndarray) -> Estimate:
            value, lower, upper = prediction.estimate_ratio(t0, t1, alpha)
            # Only the prior, and no data, keeps the risk of an arm with no events from zero.
            lower = np.where(has_no_events[t1] & (t0 != t1), 0, lower)
            return Estimate(value, lower, np.where(has_no_events[t0] & (t0 != t1), np.inf, upper))

        return Estimate(*self._map_batches(X, [(T0, T1)], estimate_batch))

    def summarize_averages(self, X: Any, alpha: float, population: bool) -> pd.DataFrame:
        """Return each treated arm's average effect, and its risk ratio if the outcome has one."""
        averages = self._get_averages(X)
        records = []
        control, *treated = self.model.study.arms.labels
        for arm, label in enumerate(treated, start=1):
            values = list(averages.estimate_effect(0, arm, alpha, population))
            if self.model.study.outcome.likelihood.has_risk_ratio:
                values += averages.estimate_ratio(0, arm, alpha, population)
            records.append([label, control, *values])
        names = ["treatment", "control", "ate", "lower", "upper"]
        names += ["risk_ratio", "risk_ratio_lower", "risk_ratio_upper"]
        return pd.DataFrame(records, columns=names[: len(records[0])])

    def predict_arms(self, X: Any) -> Prediction:
        """Return the joint posterior of the arms at each row of `X`."""
        if X is None and self.model.confounders is None:
            return self.model.adjusted_training_prediction
        return self._predict_units(self.model.read_units(X))

    def _predict_units(self, units: Inputs) -> Prediction:
        return self._predictions.get_or_compute(units.matrix, lambda: self.model.predict(units))

    def _map_batches(self, X: Any, pairs: Pairs, estimate: Callable[..., Any]) -> np.ndarray:
        """Stack `estimate(prediction, t0, t1)` over `pairs`, in bounded memory."""
        rows = self.model.read_rows(X)
        count, width = len(rows), self.model.study.inputs.matrix.shape[1]
        is_cached = X is None and self.model.confounders is None
        arms = [[np.broadcast_to(t, count) for t in self._read_pair(*p, count)] for p in pairs]
        size = count if is_cached else BATCH_SIZE // (1 + width // 128)
        for batch in (slice(start, start + size) for start in range(0, max(count, 1), size)):
            units = encode_rows(rows.take(batch))
            prediction = self.predict_arms(X) if is_cached else self._predict_units(units)
            part = np.vstack([estimate(prediction, t0[batch], t1[batch]) for t0, t1 in arms])
            if batch.start == 0:
                result = np.empty((len(part), count))
            result[:, batch] = part
        return result

    def _get_averages(self, X: Any) -> Averages:
        model, get = self.model, self._averages.get_or_compute
        if X is None:
            weights = model.study.sampling.weights
            return get(np.empty(0), lambda: Averages.from_training_weights(model, weights))
        units = model.read_units(X)
        return get(units.matrix, lambda: Averages.from_units(model, units))

    def _read_pair(self, T0: Any, T1: Any, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the arm indices of `T0` and `T1`, each of length 1 or `row_count`."""
        arms = self.model.study.arms
        if T1 is None and len(arms.labels) > 2:
            raise InputError(f"There are several arms, so pass T1: one of {arms}.")
        t0 = np.zeros(1, int) if T0 is None else arms.get_indices(T0, "T0")
        t1 = 1 - t0 if T1 is None else arms.get_indices(T1, "T1")
        if not {len(t0), len(t1)} <= {1, row_count}:
            per_row = f", or one for each of the {row_count:,} rows" * (row_count != 1)
            raise InputError(
                f"T0 and T1 hold {len(t0):,} and {len(t1):,} arms. Pass one arm{per_row}."
            )
        return t0, t1
