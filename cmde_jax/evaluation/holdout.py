"""Out-of-sample predictions of effects, with the doubly robust scores of the same rows.

Ordinary cross-fitting correlates the test statistics of the folds, so that tests reject too often.
Here each fold is predicted from the earlier folds only (Wager, 2024), which preserves their level.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.linear_model import GammaRegressor

from cmde_jax._utils.batching import map_host_batches
from cmde_jax.causal.arm_model import ArmModel
from cmde_jax.causal.clusters import sample_cluster_indices
from cmde_jax.causal.identification import identify_study
from cmde_jax.causal.propensity import AdditiveBasis
from cmde_jax.causal.sampling import SamplingDesign
from cmde_jax.causal.study import Study
from cmde_jax.data.inputs import Inputs
from cmde_jax.errors import InputError
from cmde_jax.evaluation.protocol import FittedEstimator
from cmde_jax.evaluation.statistics import compute_effects, subtract_control
from cmde_jax.preprocessing.arguments import MIN_ROW_COUNT, FitArguments
from cmde_jax.preprocessing.containers import has_column_names, to_series

FOLD_COUNT = 3  # Each fold but the first is held out, and costs one additional fit.
MIN_RELATIVE_SQUARED_ERROR = 1e-6  # Gamma regression needs positive targets.
RELATIVE_PRECISION_BOUNDS = 1e-3, 10  # The limits on a row's precision, relative to the median.


@dataclass(frozen=True)
class HeldOut:
    """Rows whose effects were predicted by a model that was not fitted to them.

    `held_out` creates it. `scores`, `effects` and `constant` have one column per arm, with the
    control first, and are in the outcome's unit.

    Attributes:
        study: The encoded held-out rows.
        rows: Their indices in the data.
        folds: The index of the model that predicted each row.
        scores: The doubly robust score of each arm's potential outcome.
        effects: The predicted effects against the control.
        constant: The average effect in the training rows of the same model.
        precision: The relative inverse variance of each row's score, predicted from those rows.
        splits: The training rows of each model. It is empty if the held-out rows are new.
    """

    study: Study
    rows: np.ndarray
    folds: np.ndarray
    scores: np.ndarray
    effects: np.ndarray
    constant: np.ndarray
    precision: np.ndarray
    splits: tuple[Study, ...] = ()

    def score(self, arm: int) -> np.ndarray:
        """Return the doubly robust scores of an effect.

        Args:
            arm: The index of a treated arm.

        Returns:
            A noisy estimate of each row's effect against the control.
        """
        return self.scores[:, arm] - self.scores[:, 0]

    def ranking(self, arm: int) -> np.ndarray:
        """Return predicted effects that are comparable between folds.

        Args:
            arm: The index of a treated arm.

        Returns:
            The predicted effects, shifted so that every fold has the overall mean.
        """
        effects = self.effects[:, arm]
        fold_means = np.bincount(self.folds, effects) / np.bincount(self.folds)
        # Rounding removes the error of the subtraction, so that constant effects stay tied.
        decimals = 9 - int(np.log10(self.study.outcome.scale))
        return np.round(effects - fold_means[self.folds], decimals) + effects.mean()


def held_out(
    estimator: FittedEstimator,
    Y: Any = None,
    T: Any = None,
    *,
    X: Any = None,
    W: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    propensity: Any = None,
) -> HeldOut:
    """Predict and score rows for validation: new rows, or else two thirds of the training rows.

    Pass new rows as to `fit`. Without them this runs two more fits, on one third and on two thirds
    of the training rows.

    Args:
        estimator: A fitted `CMDE`.
        Y: The outcomes of the new rows.
        T: Their arms.
        X: Their covariates.
        W: Their further confounders. It is required if the fit had any.
        sample_weight: Their sampling weights.
        groups: Their clusters.
        propensity: Their known probabilities of each arm.

    Returns:
        The input of `calibration`, `heterogeneity_tests`, `uplift_curve`, `losses` and
        `policy_values`.

    Raises:
        InputError: If the new rows are invalid, or the training rows are too few to split.
    """
    model = estimator.model_
    arguments = FitArguments(Y, T, X, W, sample_weight, groups, propensity)
    if all(argument is None for argument in arguments):
        return _hold_out_folds(estimator)
    if Y is None or T is None or (W is None and model.confounders is not None):
        raise InputError("New rows need Y, T and X, and also W if the model was fitted with it.")
    study, units = _encode_rows(model, arguments.drop_zero_weights())
    outcomes = model.predict_conditional(study.inputs).compute_outcomes()
    scores = identify_study(study, model.propensity, model.config).compute_scores(outcomes).values
    predictions = _predict_fold(model, model.training_scores.values, study, units)
    return HeldOut(study, np.arange(len(scores)), np.zeros(len(scores), int), scores, *predictions)


def predict_precision(residuals: np.ndarray, training: Study, units: Inputs) -> np.ndarray:
    """Return the relative inverse variance of the scores at `units`, with a median of 1.

    It comes from a log-linear model of the squared `residuals` of the scores of `training`.
    """
    indices = sample_cluster_indices(training)
    expand = AdditiveBasis().transform
    squares = np.mean(residuals[indices] ** 2, axis=1)
    squares = squares / (squares.mean() + 1e-300)
    squares = np.clip(squares, MIN_RELATIVE_SQUARED_ERROR, len(indices) ** 0.5)
    regressor = GammaRegressor(alpha=100 / len(indices), solver="newton-cholesky")
    regressor.fit(expand(training.inputs["covariates"][indices]), squares)
    precision = 1 / map_host_batches(lambda x: regressor.predict(expand(x)), units["covariates"])
    return np.clip(precision / np.median(precision), *RELATIVE_PRECISION_BOUNDS)


def _hold_out_folds(estimator: FittedEstimator) -> HeldOut:
    """Split the training rows, and predict each fold but the first from the earlier folds."""
    study, scores = estimator.model_.study, estimator.model_.training_scores.values
    canonical = study.canonicalize()  # The folds must not depend on the order of the rows.
    rng = np.random.default_rng(estimator.seed)
    folds = canonical.sampling.assign_folds(canonical.t, FOLD_COUNT, rng)
    folds = folds[np.argsort(study.row_order)]
    counts = np.zeros((FOLD_COUNT, len(study.arms.labels)))
    np.add.at(counts, (folds, study.t), 1)
    if counts.min() < 2 or counts[0].sum() < MIN_ROW_COUNT or np.ptp(study.y[folds == 0]) == 0:
        raise InputError(
            f"{len(folds):,} rows are too few to validate on: each of {FOLD_COUNT} folds needs "
            f"{MIN_ROW_COUNT} rows, two of every arm, and outcomes that differ. Use more data, or "
            "merge small arms."
        )
    effects, constant = np.zeros((2, *scores.shape))
    precision = np.zeros(len(folds))
    splits = tuple(study.take(folds < fold) for fold in range(1, FOLD_COUNT))
    for fold, training in enumerate(splits, start=1):
        mask = folds == fold
        model = estimator.fit_model(training)
        subset = study.take(mask)
        predictions = _predict_fold(model, scores[folds < fold], subset, subset.units)
        effects[mask], constant[mask], precision[mask] = predictions
    indices = np.flatnonzero(folds)
    arrays = scores[indices], effects[indices], constant[indices], precision[indices]
    return HeldOut(study.take(indices), indices, folds[indices] - 1, *arrays, splits)


def _predict_fold(
    model: ArmModel, training_scores: np.ndarray, study: Study, units: Inputs
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `effects`, `constant` and `precision` for the rows of `study`.

    `units` are the same rows before imputation, so that effects are averaged over missing values.
    """
    effect_scores = subtract_control(training_scores)
    constant = np.average(effect_scores, axis=0, weights=model.study.sampling.weights)
    precision = predict_precision(effect_scores - constant, model.study, study.units)
    return compute_effects(model.predict(units)), np.tile(constant, (len(units), 1)), precision


def _encode_rows(model: ArmModel, arguments: FitArguments) -> tuple[Study, Inputs]:
    """Return new rows encoded like the training rows, and their `units` before imputation."""
    study, (Y, T, X, W, *_) = model.study, arguments
    t = study.arms.get_indices(to_series(T, "T"), "The treatment")
    units = model.read_units(np.zeros((len(t), 0)) if X is None else X)
    inputs = model.impute(units)
    arguments._replace(X=inputs.matrix).validate_alignment()
    if model.confounders is not None:
        if study.confounders.has_names and not has_column_names(W):
            raise InputError("W had named columns in the fit. Pass it with those names.")
        inputs = inputs.insert(before={"confounders": study.confounders.transform(W)})
    y = study.outcome.transform(to_series(Y, "Y"))
    sampling = SamplingDesign.from_arguments(arguments, study.arms, t)
    return replace(study, sampling=sampling, inputs=inputs, t=t, y=y), units
