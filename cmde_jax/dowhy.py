"""The DoWhy adapter, selected by `method_name="backdoor.cmde_jax.dowhy.Estimator"`."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from dowhy.causal_estimator import CausalEstimate
from dowhy.causal_estimators.econml import Econml
from scipy.special import ndtr, ndtri
from sklearn.base import clone

from cmde_jax.causal.averages import Averages
from cmde_jax.causal.matching import count_matching_rows
from cmde_jax.errors import InputError
from cmde_jax.estimators import CMDE
from cmde_jax.preprocessing.arguments import read_weights

# Maps `alpha` to an average effect, its lower bound and its upper bound.
AverageEffect = Callable[[float], Any]


class Estimator(Econml):
    """Doubly robust average effects over DoWhy's `target_units`, with their intervals.

    An estimate's `cate_estimates` and `effect_intervals` describe each target unit, as a function
    of the effect modifiers.

    Args:
        identified_estimand: The estimand that DoWhy identified.
        **kwargs: The arguments of DoWhy's `Econml` estimator. `init_params` holds those of `CMDE`,
            as in `method_params={"init_params": {"seed": 1}}`.
    """

    def __init__(self, identified_estimand: Any, **kwargs: Any) -> None:
        kwargs.pop("cmde_jax_estimator", None)  # DoWhy passes the method's own name here.
        kwargs.setdefault("econml_estimator", CMDE(**kwargs.pop("init_params", {})))
        super().__init__(identified_estimand, **kwargs)

    def fit(self, data: pd.DataFrame, *args: Any, **kwargs: Any) -> "Estimator":
        """Fit `CMDE` with the effect modifiers as `X` and the common causes as `W`.

        Args:
            data: The training rows.
            *args: Passed to DoWhy's `Econml.fit`.
            **kwargs: Passed to DoWhy's `Econml.fit`.

        Returns:
            This estimator.
        """
        self._training_data = data
        treatment = data[self._target_estimand.treatment_variable[0]]
        if self.estimator.control is None and not pd.api.types.is_numeric_dtype(treatment):
            # DoWhy supplies `control_value` only after the fit, and any pair can be compared.
            self.estimator.set_params(control=min(treatment.dropna(), key=str, default=None))
        return super().fit(data, *args, **kwargs)

    def estimate_effect(
        self,
        data: pd.DataFrame,
        treatment_value: Any = 1,
        control_value: Any = 0,
        target_units: Any = None,
        **_: Any,
    ) -> CausalEstimate:
        """Estimate the average effect of each `treatment_value` against `control_value`.

        Args:
            data: The rows from which `target_units` selects.
            treatment_value: One arm, or a list of arms.
            control_value: The arm to compare with.
            target_units: `"ate"`, `"att"`, `"atc"`, a function from `data` to a boolean for each
                row, or a frame of units. With several arms, `"att"` means each arm's own rows.

        Returns:
            The estimate. Its value is a scalar for one treated arm, and an array for several.
        """
        arms = np.ravel(np.asarray(treatment_value, object)).tolist()
        self.update_input(arms, control_value, target_units)
        self._average_effects = [self._build_average_effect(data, arm) for arm in arms]
        averages = self._evaluate_averages(1 - self.confidence_level)
        unit_effects, unit_intervals = averages[0][None], averages[1:, :, None]
        if self._effect_modifier_names:
            units = self._select_units(data, arms)
            unit_effects = self.effect(units)
            unit_intervals = self.effect_interval(units)
        self.effect_intervals = unit_intervals if self._confidence_intervals else None
        estimate = CausalEstimate(
            data=data,
            treatment_name=self._target_estimand.treatment_variable,
            outcome_name=self._target_estimand.outcome_variable,
            estimate=_squeeze_arms(averages[0]),
            control_value=control_value,
            treatment_value=treatment_value,
            target_estimand=self._target_estimand,
            realized_estimand_expr=self.symbolic_estimator,
            cate_estimates=unit_effects,
            effect_intervals=self.effect_intervals,
            _estimator_object=self.estimator,
        )
        # With `fit_estimator=False`, DoWhy reuses this object for other target units.
        estimate.add_estimator(copy.copy(self))
        return estimate

    def apply_multitreatment(
        self, df: pd.DataFrame | None, fun: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> np.ndarray:
        """Call `fun` for each treated arm. Unlike DoWhy's method, keep the dtypes of `df`.

        Args:
            df: The effect modifiers of the target units.
            fun: A function of `df` and the arms `T0` and `T1`.
            *args: Passed to `fun`.
            **kwargs: Passed to `fun`.

        Returns:
            The results, stacked along axis 1.
        """
        kwargs["T0"] = self._control_value
        results = [fun(df, *args, T1=arm, **kwargs) for arm in self._treatment_value]
        return np.stack(results, axis=1)

    def _encode(self, data: pd.DataFrame, encoder_name: str) -> pd.DataFrame:
        """Skip DoWhy's one-hot encoding, because `CMDE` reads categorical columns itself."""
        return data

    def _estimate_confidence_intervals(
        self, confidence_level: float | None = None, method: Any = None
    ) -> np.ndarray:
        """Return the lower and upper bounds of the average effect."""
        alpha = 1 - (self.confidence_level if confidence_level is None else confidence_level)
        return _squeeze_arms(self._evaluate_averages(alpha)[1:])

    def _estimate_std_error(self, method: Any = None) -> Any:
        """Return the standard error that the 95% interval implies under a normal distribution."""
        lower, upper = self._estimate_confidence_intervals(0.95)
        return (upper - lower) / (2 * ndtri(0.975))

    def _test_significance(self, estimate_value: Any, method: Any = None) -> dict[str, Any]:
        """Return the two-sided p-value of `estimate_value` against an average effect of zero."""
        return {"p_value": 2 * ndtr(-np.abs(estimate_value) / self._estimate_std_error())}

    def _evaluate_averages(self, alpha: float) -> np.ndarray:
        """Return the values, lower bounds and upper bounds, with a column for each treated arm."""
        return np.array([average(alpha) for average in self._average_effects], float).T

    def _select_units(self, data: pd.DataFrame, treated_arms: list[Any]) -> pd.DataFrame:
        """Return the rows that `target_units` selects. For `"att"`, those in `treated_arms`."""
        target = "ate" if self._target_units is None else self._target_units
        if isinstance(target, pd.DataFrame):
            units = target
        elif callable(target):
            mask = target(data)
            if np.shape(mask) != (len(data),) or not pd.api.types.is_bool_dtype(pd.Series(mask)):
                raise InputError(
                    "The function in target_units must return a boolean for each row, but returned "
                    f"dtype {np.asarray(mask).dtype} and shape {np.shape(mask)}."
                )
            units = data.loc[mask]
        elif not isinstance(target, str) or target not in ("ate", "att", "atc"):
            expected = "'ate', 'att', 'atc', a function or a frame"
            raise InputError(f"target_units must be {expected}, not {target!r}.")
        elif target == "ate":
            units = data
        else:
            arms = self.estimator.model_.study.arms
            treatments = data[self._target_estimand.treatment_variable[0]]
            target_arms = treated_arms if target == "att" else self._control_value
            indices = arms.get_indices(target_arms, "A target arm")
            units = data[np.isin(arms.get_indices(treatments, "A treatment"), indices)]
        if len(units) == 0:
            raise InputError("target_units selects no rows. Select at least one.")
        return units

    def _build_average_effect(self, data: pd.DataFrame, treated_arm: Any) -> AverageEffect:
        """Return the average effect of `treated_arm` over the target units of `data`."""
        model = self.estimator.model_
        [control_index] = model.study.arms.get_indices(self._control_value, "control_value")
        [treated_index] = model.study.arms.get_indices(treated_arm, "treatment_value")
        units = self._select_units(data, [treated_arm])
        if missing := [name for name in self._effect_modifier_names if name not in units]:
            raise InputError(f"target_units lacks the effect modifiers {missing}. Add them.")
        if (counts := _match_training_rows(self._training_data, units)) is not None:
            if (sample_weight := self._fit_params.get("sample_weight")) is not None:
                counts = counts[read_weights(sample_weight) > 0]  # The fit drops rows of weight 0.
            if not counts.any():
                raise InputError("target_units selects only rows of weight 0. Select others.")
            averages = Averages.from_training_weights(model, model.study.sampling.weights * counts)
            return functools.partial(averages.estimate_effect, control_index, treated_index)
        estimator, columns = self._fit_for_new_units(units)
        arms = {"T0": self._control_value, "T1": treated_arm}
        return functools.partial(_estimate_average, estimator, units[columns], **arms)

    def _fit_for_new_units(self, units: pd.DataFrame) -> tuple[CMDE, list[str]]:
        """Return an estimator whose `X` is every covariate in `units`, and those columns' names.

        The main fit averages effects over the training rows' common causes, not those of `units`.
        """
        modifiers, data = self._effect_modifier_names, self._training_data
        causes = [name for name in self._observed_common_causes_names if name not in modifiers]
        columns = [*modifiers, *(name for name in causes if name in units)]
        if not columns:
            raise InputError(f"target_units has none of the common causes {causes}. Add them.")
        if columns == modifiers:
            return self.estimator, columns
        other_causes = [name for name in causes if name not in units]
        Y = data[self._target_estimand.outcome_variable[0]]
        T = data[self._target_estimand.treatment_variable[0]]
        W = data[other_causes] if other_causes else None
        return clone(self.estimator).fit(Y, T, X=data[columns], W=W, **self._fit_params), columns


def _match_training_rows(data: pd.DataFrame, units: pd.DataFrame) -> np.ndarray | None:
    """Return `count_matching_rows` on the shared columns, or None if there are none.

    Values are compared as text, so that a column's dtype may differ between `data` and `units`.
    """
    if units is data:
        return np.ones(len(data))
    if (columns := data.columns.intersection(units.columns)).empty:
        return None
    return count_matching_rows(data[columns].astype(str), units[columns].astype(str))


def _estimate_average(estimator: CMDE, units: pd.DataFrame, alpha: float, **arms: Any) -> tuple:
    """Return the average effect over `units` of the `arms` `T1` against `T0`, and its bounds."""
    return estimator.ate(units, **arms), *estimator.ate_interval(units, alpha, **arms)


def _squeeze_arms(values: np.ndarray) -> Any:
    """Drop the last axis of `values` if there is one treated arm, as DoWhy's estimators do."""
    return np.take(values, 0, axis=-1) if values.shape[-1] == 1 else values
