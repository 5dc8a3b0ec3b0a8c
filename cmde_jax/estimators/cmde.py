"""The estimator for a treatment with arms."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cmde_jax.causal.arm_estimands import ArmEstimands
from cmde_jax.causal.arm_model import ArmModel
from cmde_jax.causal.arm_problem import ArmProblem
from cmde_jax.causal.modality_screening import add_modalities
from cmde_jax.causal.prediction import Prediction
from cmde_jax.causal.study import Study, read_study
from cmde_jax.errors import OverlapWarning
from cmde_jax.estimators.base import Estimator
from cmde_jax.estimators.econml import EconMLMethods
from cmde_jax.likelihood import Likelihood
from cmde_jax.preprocessing.arguments import FitArguments
from cmde_jax.preprocessing.arms import Arm
from cmde_jax.preprocessing.containers import get_index
from cmde_jax.preprocessing.encoder import Encoder, fit_encoders
from cmde_jax.preprocessing.modalities.collection import ModalityEncoders
from cmde_jax.preprocessing.outcome import OutcomeLabel


class CMDE(Estimator[ArmModel, ArmEstimands], EconMLMethods):
    """Effects of a treatment with two or more arms, with intervals, and with no tuning.

    In every method, `T0` defaults to the control, and `T1` to the other arm if there are two.

    Args:
        seed: The same seed and data give the same result.
        engine: `"exact"` for the Gaussian process, `"ensemble"` for the networks that converge to
            it. `"auto"` is the ensemble.
        control: The arm that effects are measured against. The default is the lowest number.
            Text arms have no default.
        positive_label: The value of a two-valued outcome that is the event. The default is the
            higher number, or yes. Other text has no default.
        likelihood: `"gaussian"`, `"student_t"`, `"probit"`, `"negative_binomial"`, `"tweedie"`, a
            `Likelihood`, or `"auto"` to choose from the data. Its noise is always fitted.
        encoders: For some names in `X`, an object with `fit` and `transform` that turns that entry
            into an embedding.

    Example:
        ```python
        estimator = CMDE().fit(Y, T, X=X)
        lower, upper = estimator.effect_interval(X)
        ```
    """

    _max_auto_exact_count = 0  # The ensemble is faster at every size, and as accurate.
    _max_draw_count = ArmProblem.sampler_config.member_count
    _estimands_type = ArmEstimands

    def __init__(
        self,
        seed: int = 0,
        engine: str = "auto",
        control: Arm | None = None,
        positive_label: OutcomeLabel | None = None,
        likelihood: str | Likelihood = "auto",
        encoders: Mapping[str, Encoder] | None = None,
    ) -> None:
        self.seed = seed
        self.engine = engine
        self.control = control
        self.positive_label = positive_label
        self.likelihood = likelihood
        self.encoders = encoders

    def fit(
        self,
        Y: Any,
        T: Any,
        *,
        X: Any = None,
        W: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        propensity: Any = None,
    ) -> Self:
        """Fit the model. Every covariate must have been measured before the treatment.

        Args:
            Y: The outcome of each row.
            T: The arm of each row.
            X: What effects may depend on: a table, or modalities by name, such as
                `{"image": images, "table": frame}`.
            W: A table of further confounders. Effects are averaged over them.
            sample_weight: How much of the population each row represents, in any unit.
            groups: Each row's cluster, if rows share noise or were treated together.
            propensity: Each arm's known probability. With two arms, the treated arm's suffices.

        Returns:
            The estimator itself.
        """
        self._set_model(self.fit_model(FitArguments(Y, T, X, W, sample_weight, groups, propensity)))
        for message in self.model_.identification.list_warnings():
            warnings.warn(message, OverlapWarning, stacklevel=2)
        return self

    @property
    def arms_(self) -> tuple[Arm, ...]:
        """The arms, with the control first."""
        return self.model_.study.arms.labels

    @property
    def covariates_(self) -> tuple[str, ...]:
        """The columns of `X` in use, followed by `modalities_`."""
        return (*super().covariates_, *self.modalities_)

    @property
    def confounders_(self) -> tuple[str, ...]:
        """The columns of `W` in use."""
        return tuple(column.name for column in self.model_.study.confounders.columns)

    @property
    def modalities_(self) -> tuple[str, ...]:
        """The images and embeddings in use: those that predict `T` or `Y` beyond the table."""
        return tuple(encoder.name for encoder in self.model_.study.modalities.encoders)

    def effects(self, X: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return every arm's effect against the control with its interval, in one pass.

        Args:
            X: The rows, or None for the training rows.
            alpha: The intervals cover with probability `1 - alpha`.

        Returns:
            The columns `effect`, `lower` and `upper`, with the index of `X`. If several arms are
            treated, each has its own three, such as `effect_ARM`.
        """
        treated = self.arms_[1:]
        suffixes = [f"_{arm}" for arm in treated] if len(treated) > 1 else [""]
        names = [name + suffix for suffix in suffixes for name in ("effect", "lower", "upper")]
        values = self._estimands.tabulate_effects(X, [(None, arm) for arm in treated], alpha)
        return pd.DataFrame(values.T, get_index(X, values.shape[1]), names, copy=False)

    def risk_ratio(self, X: Any = None, T0: Any = None, T1: Any = None) -> np.ndarray:
        """Return each row's probability of a binary outcome under `T1` over that under `T0`.

        Args:
            X: The rows, or None for the training rows.
            T0: The reference arm: one for all rows, or one for each.
            T1: The arm to compare with it, likewise.

        Returns:
            The ratios, of shape `(row_count,)`.
        """
        return self._estimands.estimate_ratios(X, T0, T1, 0.05).value

    def risk_ratio_interval(
        self, X: Any = None, alpha: float = 0.05, *, T0: Any = None, T1: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the interval of each row's `risk_ratio`.

        Args:
            X: The rows, or None for the training rows.
            alpha: The interval covers with probability `1 - alpha`.
            T0: The reference arm, as in `risk_ratio`.
            T1: The arm to compare with it.

        Returns:
            The lower and the upper bounds, each of shape `(row_count,)`.
        """
        return self._estimands.estimate_ratios(X, T0, T1, alpha)[1:]

    def outcomes(self, X: Any = None) -> pd.DataFrame:
        """Return each row's expected outcome under every arm.

        Args:
            X: The rows, or None for the training rows.

        Returns:
            A column for each of `arms_`, with the index of `X`.
        """
        prediction = self.predict_arms(X)
        values = prediction.outcome.inverse_transform(prediction.compute_outcomes())
        return pd.DataFrame(values, get_index(X, len(values)), list(self.arms_))

    def summary(
        self, X: Any = None, alpha: float = 0.05, *, population: bool = True
    ) -> pd.DataFrame:
        """Return each arm's average effect against the control.

        Args:
            X: The rows to average over, or None for the training rows.
            alpha: The intervals cover with probability `1 - alpha`.
            population: As in `ate_interval`.

        Returns:
            A row for each treated arm, with `treatment`, `control`, `ate`, `lower` and `upper`.
            A binary outcome adds `risk_ratio`, `risk_ratio_lower` and `risk_ratio_upper`.
        """
        return self._estimands.summarize_averages(X, alpha, population)

    def predict_arms(self, X: Any = None) -> Prediction:
        """Return the joint posterior of the latent function over the arms.

        Args:
            X: The rows, or None for the training rows.

        Returns:
            Each row's mean and covariance, in scaled units.
        """
        return self._estimands.predict_arms(X)

    def report(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write the report as one self-contained HTML page.

        Args:
            path: The file, which is replaced atomically.
            **options: The options of `cmde_jax.report.write_report`.
        """
        from cmde_jax.report import write_report  # Matplotlib is slow to import.

        write_report(self, path, **options)

    def _encode_arguments(self, arguments: FitArguments, rng: np.random.Generator) -> Study:
        encoders = ModalityEncoders(custom=fit_encoders(self.encoders or {}, arguments.X))
        table, modalities = encoders.split_inputs(arguments.X)
        arguments = arguments._replace(X=table)
        study = read_study(arguments, self.control, self.positive_label, self.likelihood)
        # The modalities have their own random stream, so that an unused one changes nothing.
        return add_modalities(replace(study, modalities=encoders), modalities, rng.spawn(1)[0])

    def _build_problem(self, study: Study, rng: np.random.Generator) -> ArmProblem:
        return ArmProblem(study, self.likelihood == "auto", rng)

    def _get_settings(self) -> dict[str, Any]:
        """Store the control as its arm's label, since the user's value may have any type."""
        control = None if self.control is None else self.arms_[0]
        return super()._get_settings() | {"control": control}
