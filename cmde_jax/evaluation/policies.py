"""Policies that assign each row the arm with the highest predicted net gain."""

import copy
import inspect
import warnings
import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import rankdata

from cmde_jax.errors import InputError, InputWarning
from cmde_jax.evaluation.allocation import PriceRule
from cmde_jax.evaluation.goals import HIGHEST_OUTCOME, Goal, build_price_rule
from cmde_jax.evaluation.protocol import FittedEstimator
from cmde_jax.evaluation.statistics import compute_effects, subtract_control
from cmde_jax.preprocessing.arguments import read_weights
from cmde_jax.preprocessing.containers import get_index, validate_alignment

MIN_SPENT_FRACTION = 0.9  # Spending less than this fraction of a binding budget gives a warning.

_training_rule_cache: dict[tuple[object, ...], PriceRule] = {}


@dataclass(frozen=True)
class FittedPolicy:
    """A policy with a fixed threshold, so that a row's arm depends on that row alone.

    `fit_policy` creates it. It can be pickled, and refitting the estimator does not change it.

    Attributes:
        estimator: A shallow copy of the estimator that predicts the gains.
        goal: The objective that the policy maximises.
        rule: The threshold, and the tie-breaking at it.
    """

    estimator: FittedEstimator
    goal: Goal
    rule: PriceRule = field(repr=False)

    @property
    def price(self) -> float:
        """The budget's Lagrange multiplier: the minimum net gain per unit of cost.

        It is 0 unless the budget binds.
        """
        return (self.rule.low_price + self.rule.high_price) / 2

    def predict(self, X: Any = None) -> np.ndarray:
        """Assign an arm to each row.

        Args:
            X: Any number of rows, or None for the training rows.

        Returns:
            Each row's arm label.
        """
        return self.predict_frame(X).arm.to_numpy()

    def predict_frame(self, X: Any = None) -> pd.DataFrame:
        """Assign an arm to each row, and report its gain and its probability of benefit.

        Args:
            X: Any number of rows, or None for the training rows.

        Returns:
            The same columns as `policy`.
        """
        return _ScoredRows(self.estimator, X, self.goal).apply_rule(self.rule)


def fit_policy(
    estimator: FittedEstimator, goal: Goal, *, X: Any = None, sample_weight: Any = None
) -> FittedPolicy:
    """Fit the threshold at which a population's mean cost is within the goal's budget.

    Rows with equal gains are ordered by a hash of their covariates. Rows with equal covariates get
    the same arm, so part of the budget is unspent if a large group of them does not fit in it.

    Args:
        estimator: A fitted `CMDE`.
        goal: The value of the outcome, the costs and the budget.
        X: The rows that represent the population. The default is the training rows.
        sample_weight: The weight of each row of `X`. If `X` is None, the default is the
            `sample_weight` passed to `fit`.

    Returns:
        A policy that applies this threshold to any rows, in batches of any size.
    """
    if goal.budget is None:
        rule = build_price_rule(goal, estimator.model_.study)
    elif X is None and sample_weight is None:
        rule = _get_training_rule(estimator, goal)
    else:
        rule = _ScoredRows(estimator, X, goal).fit_rule(sample_weight)
    remedy = (
        "Rows with equal covariates get the same arm, and the next such group exceeds the budget. "
        "Use allocate_budget to split that group within one batch."
    )
    _warn_if_underspent(rule, goal, remedy)
    # A shallow copy suffices, because `fit` replaces the estimator's attributes and mutates none.
    return FittedPolicy(copy.copy(estimator), goal, rule)


def allocate_budget(
    estimator: FittedEstimator, X: Any, goal: Goal, *, sample_weight: Any = None
) -> pd.DataFrame:
    """Spend the goal's budget on exactly the rows of `X`, so that their arms depend on each other.

    Rows with equal covariates at the threshold get the more expensive arm in row order.

    Args:
        estimator: A fitted `CMDE`.
        X: The whole batch, or None for the training rows.
        goal: The value of the outcome, the costs and the budget.
        sample_weight: The weight of each row of `X` in the mean cost. If `X` is None, the default
            is the `sample_weight` passed to `fit`.

    Returns:
        The same columns as `policy`.
    """
    rows = _ScoredRows(estimator, X, goal, split_ties=True)
    rule = rows.fit_rule(sample_weight) if len(rows.gains) else build_price_rule(goal, rows.study)
    remedy = (
        "The next row exceeds the budget of this batch. For small batches, call policy without "
        "sample_weight, or use fit_policy."
    )
    _warn_if_underspent(rule, goal, remedy)
    return rows.apply_rule(rule)


def policy(
    estimator: FittedEstimator,
    X: Any = None,
    goal: Goal = HIGHEST_OUTCOME,
    *,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Assign each row its best arm.

    The threshold of a budget is fitted on the training rows, once for each model and goal.

    Args:
        estimator: A fitted `CMDE`.
        X: Any number of rows, or None for the training rows. They do not affect each other.
        goal: The value of the outcome, the costs and the budget.
        sample_weight: If passed, `X` is the whole population, and this calls `allocate_budget`.

    Returns:
        Each row's `arm`, its expected net `gain` over the control, and `helps`: the probability
        that the treatment moves the expected outcome in the goal's direction, ignoring costs.
        With several treated arms, each has its `helps_ARM`.
    """
    if sample_weight is not None:
        return allocate_budget(estimator, X, goal, sample_weight=sample_weight)
    return fit_policy(estimator, goal).predict_frame(X)


def hash_rows(covariates: np.ndarray, column_count: int) -> np.ndarray:
    """Return a number in [0, 1] for each row of `covariates`, from `column_count` leading columns.

    The features of images and embeddings are excluded, as their rounding may vary with the batch.
    """
    if column_count == 0:
        return np.zeros(len(covariates))
    table = pd.DataFrame(covariates[:, :column_count] + np.float32(0))  # This maps -0.0 to 0.0.
    return pd.util.hash_pandas_object(table, index=False).to_numpy() / 2.0**64


class _ScoredRows:
    """The posterior at the rows of `X`, their net gain under each arm, and their tie priority.

    Rows with equal covariates have equal priorities, unless `split_ties` ranks them in row order.
    """

    def __init__(
        self, estimator: FittedEstimator, X: Any, goal: Goal, split_ties: bool = False
    ) -> None:
        study = estimator.model_.study
        self.study, self.X, self.goal = study, X, goal
        self.prediction = estimator.predict_arms(X)
        self.gains = goal.net(compute_effects(self.prediction), study.arms)
        self.priorities = np.zeros(len(self.gains))
        if goal.budget is not None and study.encoder.width:
            table = study.inputs["covariates"]
            if X is not None:
                table = study.encoder.transform(study.modalities.split_inputs(X)[0])
            self.priorities = hash_rows(table, study.encoder.width)
        if split_ties:
            self.priorities = rankdata(self.priorities, method="ordinal").astype(float)

    def fit_rule(self, sample_weight: Any = None) -> PriceRule:
        """Fit the rule that keeps the mean cost of these rows within the budget."""
        weights = self.study.sampling.weights if self.X is None else np.ones(len(self.gains))
        if sample_weight is not None:
            validate_alignment(X=weights, sample_weight=sample_weight)
            weights = read_weights(sample_weight)
        if not weights.any():
            raise InputError("X has no row with a positive sample_weight. Pass at least one.")
        rule = build_price_rule(self.goal, self.study)
        return rule.fit_prices(self.gains, self.goal.budget, weights, self.priorities)

    def apply_rule(self, rule: PriceRule) -> pd.DataFrame:
        """Return the result of `policy` for the arms that `rule` assigns to these rows."""
        labels = self.study.arms.labels
        arms = rule.assign_arms(self.gains, self.priorities)
        gain = subtract_control(self.gains)[np.arange(len(arms)), arms]
        columns = {"arm": np.array(labels)[arms], "gain": gain}
        # The link is increasing, so an effect has the sign of the normal latent difference.
        mean, covariance = self.prediction.mean, self.prediction.covariance
        for arm, label in enumerate(labels[1:], start=1):
            variance = covariance[:, 0, 0] + covariance[:, arm, arm] - 2 * covariance[:, 0, arm]
            z_score = np.sign(self.goal.worth) * (mean[:, arm] - mean[:, 0]) / np.sqrt(variance)
            columns[f"helps_{label}" if len(labels) > 2 else "helps"] = ndtr(z_score)
        return pd.DataFrame(columns, get_index(self.X, len(arms)))


def _get_training_rule(estimator: FittedEstimator, goal: Goal) -> PriceRule:
    """Return the rule fitted on the training rows, cached for the lifetime of the fitted model."""
    # Neither a model nor a goal with a mapping of costs is hashable, and a mapping is mutable.
    model = estimator.model_
    key = id(model), goal.worth, goal.budget, goal.costs is None, *goal.prices(model.study.arms)
    if key not in _training_rule_cache:
        _training_rule_cache[key] = _ScoredRows(estimator, None, goal).fit_rule()
        weakref.finalize(model, _training_rule_cache.pop, key, None)
    return _training_rule_cache[key]


def _warn_if_underspent(rule: PriceRule, goal: Goal, remedy: str) -> None:
    """Warn if the budget binds and `rule` spends less than `MIN_SPENT_FRACTION` of it."""
    if goal.budget is None or rule.high_price == 0:
        return
    if rule.mean_cost - rule.costs.min() < MIN_SPENT_FRACTION * (goal.budget - rule.costs.min()):
        message = f"The policy spends {rule.mean_cost:.3g} of a budget of {goal.budget:g}. {remedy}"
        # Skip this module's frames, of which `policy` adds one, to report the caller's line.
        frame_count = sum(frame.filename == __file__ for frame in inspect.stack(context=0))
        warnings.warn(message, InputWarning, stacklevel=frame_count + 1)
