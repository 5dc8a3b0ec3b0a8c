"""Checks of predicted effects and of policies, on the doubly robust scores of held-out rows."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.evaluation import statistics
from cmde_jax.evaluation.frames import concat_by_arm, decode_covariates
from cmde_jax.evaluation.goals import HIGHEST_OUTCOME, Goal, build_price_rule
from cmde_jax.evaluation.holdout import HeldOut
from cmde_jax.evaluation.policies import hash_rows
from cmde_jax.evaluation.statistics import Estimates, estimate_means, estimate_slopes
from cmde_jax.evaluation.trees import fit_policy_tree

# These are EconML's levels. Outside them, noise dominates the uplift curve.
UPLIFT_LEVELS = np.linspace(5, 95, 50) / 100


def calibration(held: HeldOut, groups: int = 4, alpha: float = 0.05) -> pd.DataFrame:
    """Compare predicted with observed effects, in quantile groups of the prediction.

    Args:
        held: The result of `held_out`.
        groups: The number of groups. Equal predictions stay together, so there may be fewer.
        alpha: Each interval covers with probability `1 - alpha`.

    Returns:
        One row per `treatment` and `group`, from the lowest prediction up, with its `share` of the
        rows, its mean `predicted` effect, and its `observed` effect with `lower` and `upper`.
    """
    sampling = held.study.sampling
    levels = np.linspace(0, 1, groups + 1)[1:-1]
    weights = sampling.weights / sampling.weights.sum()

    def build_frame(arm: int) -> pd.DataFrame:
        predicted = held.ranking(arm)
        scores = held.score(arm)
        edges = statistics.compute_quantiles(predicted, levels, sampling.weights)
        bins = np.searchsorted(edges, predicted)
        masks = bins[:, None] == np.unique(bins)
        fractions = weights @ masks
        expected, observed = (weights * [predicted, scores]) @ masks / fractions
        influence = masks * (scores[:, None] - observed) / fractions
        estimates = statistics.attach_standard_errors(observed, influence, sampling)
        labels = {"group": 1 + np.arange(len(fractions)), "share": fractions, "predicted": expected}
        return pd.DataFrame({**labels, **estimates.to_frame(alpha, "observed")})

    return concat_by_arm(held.study, build_frame)


def heterogeneity_tests(held: HeldOut, alpha: float = 0.05) -> pd.DataFrame:
    """Run four one-sided tests that rows with a higher predicted effect have a higher true effect.

    `slope` is the slope of the best linear predictor, which is 1 if the predictions are calibrated.
    `weighted_slope` gives noisy rows less weight, so it has more power if the noise is uneven.
    `autoc` and `qini` are areas under `uplift_curve`, the second weighted by the fraction treated.

    Args:
        held: The result of `held_out`.
        alpha: Each interval covers with probability `1 - alpha`.

    Returns:
        One row per `treatment` and `test`, with its `estimate`, `lower`, `upper`, `standard_error`
        and `p_value`.
    """
    sampling, names = held.study.sampling, ["slope", "weighted_slope", "autoc", "qini"]
    designs = sampling, replace(sampling, weights=sampling.weights * held.precision)

    def build_frame(arm: int) -> pd.DataFrame:
        predicted = held.ranking(arm)[:, None]
        results = [estimate_slopes(held.score(arm), predicted, design) for design in designs]
        # The areas are left Riemann sums, so the last level has no width and is not evaluated.
        steps = zip(np.diff(UPLIFT_LEVELS), _iterate_uplift_terms(held, arm), strict=False)
        areas = sum(width * np.outer(terms, [1, fraction]) for width, (fraction, terms) in steps)
        values, errors, dofs = zip(*results, estimate_means(np.array(areas), sampling), strict=True)
        estimates = Estimates(np.concatenate(values), np.concatenate(errors), dofs[0])
        frame = estimates.to_frame(alpha).assign(standard_error=estimates.standard_error)
        return pd.DataFrame({"test": names, **frame, "p_value": estimates.compute_p_values()})

    return concat_by_arm(held.study, build_frame)


def uplift_curve(held: HeldOut, alpha: float = 0.05) -> pd.DataFrame:
    """Estimate by how much the effect on the rows with the highest predictions exceeds the average.

    Args:
        held: The result of `held_out`.
        alpha: Each pointwise interval covers with probability `1 - alpha`.

    Returns:
        One row per `treatment` and top `share` of the rows. `gain` is the average effect on those
        rows minus that on all rows, and has the bounds `lower` and `upper`.
    """

    def build_frame(arm: int) -> pd.DataFrame:
        steps = _iterate_uplift_terms(held, arm)
        points = {fraction: estimate_means(terms, held.study.sampling) for fraction, terms in steps}
        curve = Estimates(*np.transpose(list(points.values())))
        return pd.DataFrame({"share": list(points), **curve.to_frame(alpha, "gain")})

    return concat_by_arm(held.study, build_frame)


def losses(
    held: HeldOut, rivals: Mapping[str, Any] | None = None, alpha: float = 0.05
) -> pd.DataFrame:
    """Compare the doubly robust loss of the model with those of baselines.

    Args:
        held: The result of `held_out`.
        rivals: Baselines by name, besides "constant" and "zero". Each is an array of effects for
            `held.rows`, with a column for each treated arm, or an unfitted estimator with EconML's
            `fit` and `effect`, which is then fitted on the same splits.
        alpha: Each interval covers with probability `1 - alpha`.

    Returns:
        One row per `treatment` and `estimator`, with its `loss`, and its `gain` over a constant
        effect with `lower` and `upper`. A gain estimates the reduction in the mean squared error of
        the effects.
    """
    sampling, shape = held.study.sampling, held.effects[:, 1:].shape
    effects = {"cmde": held.effects[:, 1:], "constant": held.constant[:, 1:]}
    effects["zero"] = np.zeros(shape)
    for name, rival in (rivals or {}).items():
        if name in effects:
            raise InputError(f"The name {name!r} in rivals is reserved. Use another name.")
        values = _fit_baseline(rival, held) if hasattr(rival, "fit") else np.asarray(rival, float)
        if values.size != np.prod(shape) or len(values) != len(held.rows):
            raise InputError(
                f"rivals[{name!r}] has shape {values.shape}, but expected {shape}. Pass one effect "
                "for each of held.rows and each treated arm."
            )
        effects[name] = values.reshape(shape)

    def build_frame(arm: int) -> pd.DataFrame:
        predicted = np.column_stack([values[:, arm - 1] for values in effects.values()])
        row_losses = (held.score(arm)[:, None] - predicted) ** 2
        loss = estimate_means(row_losses, sampling).value
        gain = estimate_means(row_losses[:, [1]] - row_losses, sampling).to_frame(alpha, "gain")
        return pd.DataFrame({"estimator": list(effects), "loss": loss, **gain})

    return concat_by_arm(held.study, build_frame)


def policy_values(
    held: HeldOut,
    goal: Goal = HIGHEST_OUTCOME,
    others: Mapping[str, Any] | None = None,
    depth: int = 2,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Estimate the doubly robust net value of several policies, on rows that did not select them.

    The policies are "treat none", "treat all" for each treated arm, "best arm" (the method of
    `policy`), "tree" (the method of `policy_tree`), and `others`.

    Args:
        held: The result of `held_out`.
        goal: The value of the outcome, the costs and the budget.
        others: Further policies by name, each with an arm for every one of `held.rows`.
        depth: The maximum depth of the tree.
        alpha: Each interval covers with probability `1 - alpha`.

    Returns:
        One row per `policy`, with `spend` (its mean cost, or without costs the fraction treated),
        its net `value` per row, its `gain` over treating none, and the gain's `lower` and `upper`.
    """
    study, arms = held.study, held.study.arms
    row_count = len(held.rows)
    names = [f"treat all: {label}" for label in arms.labels[1:]]
    names = ["treat none", *(names if len(names) > 1 else ["treat all"])]
    policies = {name: np.full(row_count, arm) for arm, name in enumerate(names)}
    policies["best arm"], policies["tree"] = np.zeros((2, row_count), int)
    for fold in np.unique(held.folds):  # A later fold's model has seen the earlier folds' outcomes.
        mask = held.folds == fold
        subset = study.take(mask)
        gains = goal.net(held.effects[mask], arms)
        priorities = hash_rows(subset.units.matrix, study.encoder.width)
        rule = build_price_rule(goal, study)
        rule = rule.fit_prices(gains, goal.budget, subset.sampling.weights, priorities)
        policies["best arm"][mask] = rule.assign_arms(gains, priorities)
        tree = fit_policy_tree(subset, held.effects[mask], goal, depth)
        policies["tree"][mask] = tree.positions(decode_covariates(subset))
    for name, labels in (others or {}).items():
        if name in policies or np.size(labels) != row_count:
            raise InputError(
                f"others[{name!r}] has {np.size(labels):,} arms. Pass one for each of the "
                f"{row_count:,} held.rows, under a name other than {', '.join(policies)}."
            )
        policies[name] = arms.get_indices(labels, f"An arm of {name!r}")
    assignments = np.column_stack(list(policies.values()))
    values = np.take_along_axis(goal.net(held.scores, arms), assignments, axis=1)
    costs = goal.prices(arms)[assignments]
    spend, value = np.average([costs, values], axis=1, weights=study.sampling.weights)
    gain = estimate_means(values - values[:, :1], study.sampling).to_frame(alpha, "gain")
    return pd.DataFrame({"policy": list(policies), "spend": spend, "value": value, **gain})


def _iterate_uplift_terms(held_out: HeldOut, arm: int) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the top fraction at each of `UPLIFT_LEVELS`, and row terms whose mean is its uplift.

    Rows with equal predictions enter the top fraction together.
    """
    predicted = held_out.ranking(arm)
    weights = held_out.study.sampling.weights
    centred_scores = held_out.score(arm) - np.average(held_out.score(arm), weights=weights)
    for threshold in statistics.compute_quantiles(predicted, UPLIFT_LEVELS, weights):
        fraction = np.average(predicted >= threshold, weights=weights)
        yield fraction, centred_scores * ((predicted >= threshold) / fraction - 1)


def _fit_baseline(baseline: Any, held_out: HeldOut) -> np.ndarray:
    """Fit a copy of `baseline` to each of `held_out.splits`, and return its held-out effects.

    The baseline receives the encoded columns, and arm indices as the treatment.
    """
    if not held_out.splits:
        raise InputError("held has new rows, so pass each of rivals as an array of its effects.")
    units = held_out.study.units.matrix
    effects = np.zeros_like(held_out.effects)
    for fold, training in enumerate(held_out.splits):
        options = {"W": training.inputs["confounders"]} if training.confounders.width else {}
        if np.any(training.sampling.weights != 1):
            options["sample_weight"] = training.sampling.weights
        y = training.outcome.inverse_transform(training.y)
        model = copy.deepcopy(baseline)
        model.fit(y, training.t, X=training.units.matrix, **options)
        mask = held_out.folds == fold
        for arm in range(1, effects.shape[1]):
            effects[mask, arm] = np.ravel(model.effect(units[mask], T0=0, T1=arm))
    return effects[:, 1:]
