"""Weights under which each arm's training rows resemble a target population."""

import numpy as np

from cmde_jax._utils.batching import HOST_BATCH_SIZE
from cmde_jax.causal.identification import Identification
from cmde_jax.causal.study import TABULAR_GROUPS
from cmde_jax.data.inputs import Inputs


def compute_balancing_weights(
    identification: Identification,
    target_weights: np.ndarray,
    new_inputs: Inputs | None = None,
    level_ratios: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Return a weight for each training row. Those of each arm sum to 1.

    The weights start as inverse propensities. A ridge regression then tilts them until the arm's
    propensities and covariates have nearly the target's means. If the target is a subset of the
    training rows, the weights also concentrate on it, in each arm that is well represented there.

    Args:
        identification: The training rows and their propensities.
        target_weights: The weight of each row of the target. They sum to 1.
        new_inputs: The rows of the target, or None if those are the training rows.
        level_ratios: How much more frequent each training row's levels are in `new_inputs`.
    """
    study, model = identification.study, identification.propensity_model
    training = study.inputs[TABULAR_GROUPS], model.predict(study.inputs)
    mean = training[1].mean(axis=0)
    sd = training[1].std(axis=0) + 1e-3

    emphasis = identification.config.propensity_emphasis

    def compute_basis(source: tuple[np.ndarray, np.ndarray], rows: np.ndarray) -> np.ndarray:
        x, z = source[0][rows], emphasis * (source[1][rows] - mean) / sd
        return np.hstack([z, x, model.basis.compute_steps(x)])

    target, in_target = training, target_weights > 0
    if new_inputs is not None:
        target = new_inputs[TABULAR_GROUPS], model.predict(new_inputs)
        in_target = np.zeros(len(study.t), bool)
    batches = _split_batches(target_weights > 0)
    target_mean = sum(target_weights[rows] @ compute_basis(target, rows) for rows in batches)
    weights = level_ratios * _invert_propensities(identification, in_target)
    weights /= np.bincount(study.t, weights)[study.t]
    for in_arm in (study.t == arm for arm in range(len(mean))):
        is_represented = weights[in_arm] @ in_target[in_arm] > in_target.mean() / 2
        indicator = 2.0 * in_target * (is_represented and not in_target[in_arm].all())

        def compute_features(rows: np.ndarray, indicator: np.ndarray = indicator) -> np.ndarray:
            return np.column_stack([compute_basis(training, rows), indicator[rows]])

        centre, moment = 0, 0
        for rows in _split_batches(in_arm):
            features = compute_features(rows)
            centre += weights[rows] @ features
            moment += (weights[rows] * features.T) @ features
        imbalance = np.append(target_mean, indicator.max()) - centre
        penalty = identification.config.balancing_penalty + len(imbalance)
        ridge = penalty * np.sum(weights[in_arm] ** 2) * np.eye(len(imbalance))
        tilt = np.linalg.solve(moment - np.outer(centre, centre) + ridge, imbalance)
        for rows in _split_batches(in_arm):
            weights[rows] *= 1 + (compute_features(rows) - centre) @ tilt
    return weights


def _invert_propensities(identification: Identification, in_target: np.ndarray) -> np.ndarray:
    """Return weights that sum to 1 in each arm. For a target from one arm, they are its odds."""
    study, t = identification.study, identification.study.t
    inverse = 1 / identification.bounded_propensities[np.arange(len(t)), t]
    coverage = np.bincount(t, in_target) / np.bincount(t)
    second, first = np.argsort(coverage)[-2:]
    if coverage[second] < coverage[first] * identification.config.single_arm_ratio:
        inverse = np.where(t == first, 1, identification.propensities[:, first] * inverse)
    inverse = study.sampling.weights * np.maximum(inverse, 1e-12)
    return identification.adjust_weights(inverse / np.bincount(t, inverse)[t])


def _split_batches(mask: np.ndarray) -> list[np.ndarray]:
    """Return the indices at which `mask` is true, in batches that bound the memory."""
    rows = np.flatnonzero(mask)
    return np.split(rows, range(HOST_BATCH_SIZE, len(rows), HOST_BATCH_SIZE))
