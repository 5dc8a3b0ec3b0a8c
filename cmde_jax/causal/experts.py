"""The mixture of experts over a study's modalities, and its stacking with the kernel model."""

import jax
import numpy as np

from cmde_jax._utils.batching import pad_rows, round_up_size
from cmde_jax._utils.precision import to_float32
from cmde_jax.data.inputs import Inputs
from cmde_jax.inference.conditioning import ModelDraws, WeightedDataset
from cmde_jax.inference.experts import fit_experts
from cmde_jax.models.arms import compute_loadings
from cmde_jax.models.experts import ExpertNetwork
from cmde_jax.posterior import Mixture, Posterior
from cmde_jax.preprocessing.features.pca import PCAProjection
from cmde_jax.prior import Columns, Projection

MAX_COLUMN_COUNT = 24  # The experts read a wider table through its principal components.

CrossFitted = tuple[Posterior, np.ndarray]  # A posterior and its out-of-sample predictions.


def train_experts(
    inputs: Inputs, training: WeightedDataset, draws: ModelDraws, seed: int
) -> CrossFitted:
    """Fit experts on the table of `inputs`, with a gate on the modalities' cluster features."""
    table = inputs.get_slice(("confounders", "covariates"))
    directions = np.eye(table.stop - table.start, dtype=np.float32)
    if len(directions) > MAX_COLUMN_COUNT:
        pca = PCAProjection.fit(inputs.matrix[:, table], MAX_COLUMN_COUNT, whitening=1)
        directions = np.asarray(pca.axes) * pca.axes.shape[1] ** 0.5
    if training.groups is not None and draws.correlations is not None:
        # The experts take the rows as independent.
        peer_counts = np.bincount(training.groups)[training.groups] - 1
        design_effects = 1 + peer_counts * np.sum(draws.correlations)
        training = training._replace(weights=training.weights / design_effects)
    with jax.enable_x64(False):
        likelihood = to_float32(draws.models[0].likelihood)
        view = Projection(to_float32(directions), Columns(table.start, table.stop))
        mixing = to_float32(np.hstack(compute_loadings(np.bincount(training.data.t) / len(inputs))))
        key = jax.random.key(seed)
        gate = inputs.get_slice("blocks/cluster")
        network = ExpertNetwork(view, Columns(gate.start, gate.stop), mixing)
        padded = to_float32(pad_rows(training, round_up_size(len(inputs))))
        posterior, loo = fit_experts(key, network, likelihood, padded, len(inputs))
    return posterior, np.asarray(loo)[: len(inputs)]


def stack_posteriors(
    training: WeightedDataset, first: CrossFitted, second: CrossFitted
) -> CrossFitted:
    """Mix two posteriors, with weights from a regression on their out-of-sample predictions."""
    difference = second[1] - first[1]
    weighted = training.weights * difference
    slope = np.dot(training.data.y - first[1], weighted) / np.dot(difference, weighted)
    # Neither is ever dropped, so that the intervals widen where the two disagree.
    weight = float(np.clip(2 * slope - 0.5, 0.1, 0.9))
    posterior = Mixture((first[0], second[0]), to_float32(np.array([1 - weight, weight])))
    return posterior, first[1] + weight * difference
