"""The fit, the state and the methods that every estimator shares."""

import abc
import functools
import os
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from cmde_jax.causal.arm_estimands import ArmEstimands
from cmde_jax.causal.model import FittedModel
from cmde_jax.causal.structured_estimands import StructuredEstimands
from cmde_jax.causal.study import Study
from cmde_jax.errors import InputError, validate_seed
from cmde_jax.inference.conditioning import Conditioner, Problem
from cmde_jax.inference.engines import ENGINES, select_engine
from cmde_jax.io.serialization import write_model
from cmde_jax.likelihood import Likelihood
from cmde_jax.preprocessing.arguments import FitArguments, validate_row_count

ModelT = TypeVar("ModelT", bound=FittedModel)
EstimandsT = TypeVar("EstimandsT", bound=ArmEstimands | StructuredEstimands)


class Estimator(BaseEstimator, abc.ABC, Generic[ModelT, EstimandsT]):
    """The base of the presets `CMDE` and `SIN`. Its method names follow EconML's.

    A preset defines how to encode its arguments, and which problem to build from them.
    """

    seed: int
    engine: str
    _engine_names: ClassVar[tuple[str, ...]] = ("auto", *ENGINES)
    _max_auto_exact_count: ClassVar[int]  # Up to this many rows, `"auto"` is the exact engine.
    _max_draw_count: ClassVar[int]  # The most models that a fit conditions.
    _estimands_type: ClassVar[Any]
    _model: ModelT | None = None

    def fit_model(self, data: FitArguments | Study) -> ModelT:
        """Run the whole fit with this estimator's settings, and leave the estimator unchanged.

        Args:
            data: The arguments of `fit`, or some rows of a `CMDE`'s encoded `model_.study`.

        Returns:
            The fitted model.
        """
        # 1. Validate the settings, and select the engine before any slow work.
        validate_seed(self.seed)
        if self.engine not in self._engine_names:
            names = ", ".join(map(repr, self._engine_names))
            raise InputError(f"engine must be one of {names}, not {self.engine!r}.")
        data = data if isinstance(data, Study) else data.drop_zero_weights()
        row_count = len(data.y if isinstance(data, Study) else validate_row_count(data.Y))
        engine = select_engine(
            self.engine, row_count, self._max_auto_exact_count, self._max_draw_count
        )
        rng = np.random.default_rng(self.seed)

        # 2. Encode the inputs into named arrays, and select the likelihood.
        study = data if isinstance(data, Study) else self._encode_arguments(data, rng)

        # 3. Add the propensity features, and build the hyperprior over the named inputs.
        problem = self._build_problem(study, rng)

        # 4. Draw models from their posterior: hidden units, hyperparameters and noise.
        draws = problem.sample_models(engine, rng)

        # 5. Condition each model on the likelihood's Gaussian sites, through the engine.
        conditioner = Conditioner.from_draws(engine, problem.training, draws)
        result = conditioner.condition(draws.models, problem.loo_draw_count, rng)

        # 6. Assemble the posterior that is reported.
        return problem.build_model(draws, result, engine.name)

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    @property
    def model_(self) -> ModelT:
        """The fitted model, which `cmde_jax.evaluation` works on."""
        if self._model is None:
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet. Call fit(Y, T, X=X) first.")
        return self._model

    @property
    def covariates_(self) -> tuple[str, ...]:
        """The columns of `X` in use: all but constants, identifiers and copies of `Y` or `T`."""
        return tuple(column.name for column in self.model_.study.encoder.columns)

    @property
    def engine_(self) -> str:
        """The engine that ran."""
        return self.model_.engine

    @property
    def likelihood_(self) -> Likelihood:
        """The likelihood that was selected, before its noise was fitted. See its `name`."""
        return self.model_.study.outcome.likelihood

    def effect(self, X: Any = None, T0: Any = None, T1: Any = None) -> np.ndarray:
        """Return each row's expected outcome under `T1` minus that under `T0`.

        Args:
            X: The rows, or None for the training rows.
            T0: The reference treatment: one for all rows, or one for each.
            T1: The treatment to compare with it, likewise.

        Returns:
            The effects in the outcome's unit, of shape `(row_count,)`.
        """
        return self._estimands.predict_effects(X, T0, T1)

    def effect_interval(
        self, X: Any = None, alpha: float = 0.05, *, T0: Any = None, T1: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the interval of each row's `effect`.

        Args:
            X: The rows, or None for the training rows.
            alpha: The interval covers with probability `1 - alpha`.
            T0: The reference treatment, as in `effect`.
            T1: The treatment to compare with it.

        Returns:
            The lower and the upper bounds, each of shape `(row_count,)`.
        """
        return self._estimands.estimate_effects(X, T0, T1, alpha)[1:]

    def ate(self, X: Any = None, T0: Any = None, T1: Any = None) -> float:
        """Return the average effect over the rows of `X`.

        For `SIN` it is the mean of `effect`. For `CMDE` it is doubly robust, so it differs a little
        from that mean, which is shrunk. Training rows are recognised by `X` alone: if many share
        their `X` and differ in `W`, get the effect on the treated from `evaluation.subgroups`.

        Args:
            X: The rows, or None for the training rows. Pass the treated rows for their average.
            T0: The reference treatment, as in `effect`. For `CMDE`, one arm for all rows.
            T1: The treatment to compare with it.

        Returns:
            The average in the outcome's unit.
        """
        return self._estimands.predict_average(X, T0, T1)

    def ate_interval(
        self,
        X: Any = None,
        alpha: float = 0.05,
        *,
        T0: Any = None,
        T1: Any = None,
        population: bool = True,
    ) -> tuple[float, float]:
        """Return the interval of `ate`.

        Args:
            X: The rows, or None for the training rows.
            alpha: The interval covers with probability `1 - alpha`.
            T0: The reference treatment, as in `ate`.
            T1: The treatment to compare with it.
            population: Whether the interval is for the population that `X` was sampled from, and
                not for the average over those rows themselves.

        Returns:
            The lower and the upper bound.
        """
        _, lower, upper = self._estimands.estimate_average(X, T0, T1, alpha, population)
        return float(lower), float(upper)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the estimator to one file, which `cmde_jax.load` reads.

        Args:
            path: The file, which is replaced atomically. It holds the encoded training rows, so
                protect it as you do the data.
        """
        write_model(path, self._get_settings(), self.model_)

    @functools.cached_property
    def _estimands(self) -> EstimandsT:
        return self._estimands_type(self.model_)

    def _set_model(self, model: ModelT) -> Self:
        """Store `model`, and discard the previous one with the results that it cached."""
        self._model = model
        self.__dict__.pop("_estimands", None)
        return self

    @abc.abstractmethod
    def _encode_arguments(self, arguments: FitArguments, rng: np.random.Generator) -> Any:
        """Validate `arguments`, and return them encoded."""

    @abc.abstractmethod
    def _build_problem(self, study: Any, rng: np.random.Generator) -> Problem:
        """Return the inference problem of the result of `_encode_arguments`."""

    def _get_settings(self) -> dict[str, Any]:
        return self.get_params(deep=False)
