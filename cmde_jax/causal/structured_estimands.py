"""Effects, averages and dose responses of a structured treatment."""

from typing import Any

import numpy as np
import pandas as pd

from cmde_jax.causal.model import validate_not_empty
from cmde_jax.causal.prediction import Estimate, estimate_difference, estimate_mean
from cmde_jax.causal.structured_model import StructuredModel
from cmde_jax.causal.treatment_predictor import TreatmentPredictor
from cmde_jax.errors import InputError
from cmde_jax.preprocessing.ordering import order_rows
from cmde_jax.preprocessing.treatments.reading import DOSE

CURVE_POINT_COUNT = 21  # The default doses of a response curve.
MAX_CURVE_UNIT_COUNT = 2000  # Beyond it, the curve averages over a sample.


class StructuredEstimands:
    """The estimands of `model`. Averages are plug-in means."""

    def __init__(self, model: StructuredModel) -> None:
        self.model = model

    def predict_effects(self, X: Any, T0: Any, T1: Any) -> np.ndarray:
        """Return each row's effect of `T1` against `T0`."""
        return np.diff(self.predict_outcomes(X, T0=T0, T1=T1))[:, 0]

    def estimate_effects(self, X: Any, T0: Any, T1: Any, alpha: float) -> Estimate:
        """Return each row's effect with its interval."""
        return self._create_predictor(X, T0=T0, T1=T1).predict().estimate_effect(0, 1, alpha)

    def predict_average(self, X: Any, T0: Any, T1: Any) -> float:
        """Return the average effect over the rows."""
        validate_not_empty(effects := self.predict_effects(X, T0, T1))
        return float(effects.mean())

    def estimate_average(
        self, X: Any, T0: Any, T1: Any, alpha: float, population: bool
    ) -> Estimate:
        """Return the average effect with its interval."""
        means, covariance = self._create_predictor(X, T0=T0, T1=T1).predict_averages(population)
        signs = np.array([-1, 1])
        outcome = self.model.study.outcome
        return estimate_difference(outcome, signs @ means, signs @ covariance @ signs, alpha)

    def predict_outcomes(self, X: Any, **treatments: Any) -> np.ndarray:
        """Return each row's expected outcome, in a column for each of `treatments`."""
        outcomes = self._create_predictor(X, **treatments).predict_outcomes()
        return self.model.study.outcome.inverse_transform(outcomes)

    def estimate_dose_response(
        self, X: Any, doses: Any, alpha: float, population: bool
    ) -> pd.DataFrame:
        """Return the table that `SIN.dose_response` documents."""
        study = self.model.study
        if (kind := study.treatments.kind) != DOSE:
            raise InputError(f"A dose response needs doses, not {kind} treatments. Use rank.")
        if doses is None:
            doses = np.linspace(study.doses[0], study.doses[-1], CURVE_POINT_COUNT)
        posterior, [columns] = self.model.encode_treatments(doses=doses)
        units = self.model.read_units(X)
        units = units.take(order_rows(np.nan_to_num(units.matrix))[:MAX_CURVE_UNIT_COUNT])
        predictor = TreatmentPredictor(self.model, posterior, units, columns[None])
        means, c = predictor.predict_averages(population)
        outcomes = estimate_mean(study.outcome, means, np.diag(c), alpha)
        variances = np.diag(c) + c[0, 0] - 2 * c[0]
        effects = estimate_difference(study.outcome, means - means[0], variances, alpha)
        names = ("dose", "outcome", "lower", "upper", "effect", "effect_lower", "effect_upper")
        return pd.DataFrame(dict(zip(names, (np.ravel(doses), *outcomes, *effects), strict=True)))

    def _create_predictor(self, X: Any, **treatments: Any) -> TreatmentPredictor:
        """Broadcast one unit against many treatments, or one treatment against many units."""
        units = self.model.read_units(X)
        posterior, columns = self.model.encode_treatments(**treatments)
        if len(units) == 1:
            units = units.take(np.zeros(max(map(len, columns)), int))
        for name, count in zip(treatments, map(len, columns), strict=True):
            if count not in (1, len(units)):
                raise InputError(
                    f"{name} holds {count:,} treatments. Pass one, or one for each of the "
                    f"{len(units):,} rows."
                )
        stacked = np.stack(np.broadcast_arrays(*columns), axis=1)
        return TreatmentPredictor(self.model, posterior, units, stacked)
