"""Training objectives. Each is a function from an ensemble and a batch to a scalar."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, Int, UInt32

from cmde_jax.data import Clusters, Observations
from cmde_jax.ensemble.baselearner import sample_head_normals
from cmde_jax.ensemble.members import Ensemble


class Batch(struct.PyTreeNode):
    """A minibatch of the training data.

    Attributes:
        rows: The observations in the batch.
        positions: The index of each of those rows in the training data.
        total: The number of rows in the training data.
    """

    rows: Observations
    positions: Int[Array, " rows"]
    total: int = struct.field(pytree_node=False)


Objective = Callable[[Ensemble, Batch], Float[Array, ""]]
"""A function from an ensemble and a batch to the scalar that `train` minimises."""


def paper_risk(ensemble: Ensemble, batch: Batch) -> Float[Array, ""]:
    """Compute eq. 28 of the CMDE paper: the factual error plus the counterfactual variance.

    The first term is `factual_error`. The second is the variance across members, averaged over
    the rows, as in the authors' code, and over the arms that a row did not receive. It penalises
    variance exactly where data are missing, so the trained members' variance does not measure
    uncertainty. All weights are trained, including the mixing coefficients.

    Args:
        ensemble: An ensemble with at least two samples.
        batch: The minibatch.

    Returns:
        The scalar objective.
    """
    samples = ensemble.samples(batch.rows.x)
    counterfactual = 1 - jax.nn.one_hot(batch.rows.t, samples.shape[2], dtype=samples.dtype)
    variance = jnp.sum(samples.var(axis=0, ddof=1) * counterfactual) / counterfactual.sum()
    return _compute_factual_error(samples, batch.rows) + variance


def factual_error(ensemble: Ensemble, rows: Observations) -> Float[Array, ""]:
    """Compute the mean squared error of the ensemble's mean, at the arm that each row received.

    Args:
        ensemble: The ensemble.
        rows: The observations to predict.

    Returns:
        The scalar error.
    """
    return _compute_factual_error(ensemble.samples(rows.x), rows)


def anchored_readout(ensemble: Ensemble, batch: Batch) -> Float[Array, ""]:
    """Compute the loss that trains only the read-outs, into samples of the NNGP posterior.

    Each head minimises `Σ (y + ε − f)² / 2σ² + ‖θ − θ₀‖² / 2`, with its own fixed sample `ε` of
    the noise, and its own initial weights `θ₀` (Matthews et al., 2017). `solve_readouts` finds
    the minimum in closed form. The anchor `θ₀` is the regulariser, so do not use weight decay.

    Args:
        ensemble: The ensemble.
        batch: The minibatch.

    Returns:
        The loss per training row, summed over all heads and members.
    """
    weights = ensemble.start.replace(readout=ensemble.weights.readout)
    return _compute_anchored_loss(ensemble.replace(weights=weights), batch)


def anchored_ntk(ensemble: Ensemble, batch: Batch) -> Float[Array, ""]:
    """Compute the loss that trains all layers, into samples of the posterior of the NTK's process.

    The formula is that of `anchored_readout` (He, Lakshminarayanan and Teh, 2020).

    Args:
        ensemble: An ensemble from `init_ensemble(..., heads=1, ntk=True)`.
        batch: The minibatch.

    Returns:
        The loss per training row, summed over all members.

    Raises:
        ValueError: If `ensemble` has no offsets, or more than one head.
    """
    if ensemble.offsets is None or ensemble.weights.readout.shape[1] != 1:
        raise ValueError(
            "anchored_ntk needs an ensemble with offsets and one head for each member. "
            "Create it with init_ensemble(..., heads=1, ntk=True)."
        )
    weights = ensemble.weights.replace(mixing=ensemble.start.mixing)
    return _compute_anchored_loss(ensemble.replace(weights=weights), batch)


def perturb_targets(
    ensemble: Ensemble, batch: Batch, clusters: Clusters | None = None
) -> Float[Array, "members heads rows"]:
    """Return `y + ε`. A head's `ε` depends only on the row index, so all batches agree on it.

    `clusters` covers all the training rows, and gives the correlations of `ε`.
    """
    rows, head_count = batch.rows, ensemble.weights.readout.shape[1]

    def sample_row(seed: UInt32[Array, ""], index: Int[Array, ""]) -> Float[Array, " heads"]:
        key = jax.random.fold_in(jax.random.key(seed), index)
        return sample_head_normals(key, head_count, (), rows.y.dtype)

    sample = jax.vmap(jax.vmap(sample_row, (None, 0), 1), (0, None))
    noise = sample(ensemble.seeds, batch.positions)
    if clusters is not None:
        local = clusters.replace(indices=jnp.asarray(clusters.indices)[batch.positions])
        cells = local.compute_cell_indices(rows.t, ensemble.prior.arms)
        # The random streams of the clusters and of the cells follow those of the rows.
        streams = batch.total + local.indices, batch.total + local.count + cells
        correlations = local.correlations.astype(noise.dtype)
        correlated = jnp.sqrt(1 - correlations.sum()) * noise
        for correlation, indices in zip(correlations, streams, strict=True):
            correlated += jnp.sqrt(correlation) * sample(ensemble.seeds, indices)
        noise = jnp.where(local.is_member[None, None], correlated, noise)
    scale = ensemble.signs[:, None, None] * jnp.sqrt(rows.noise)[None, None]
    return rows.y[None, None] + scale * noise


def _compute_anchored_loss(ensemble: Ensemble, batch: Batch) -> Float[Array, ""]:
    """Return the loss per row. It sums over members, so no gradient depends on their count."""
    predictions = _select_factual(ensemble.samples(batch.rows.x), batch.rows)
    targets = perturb_targets(ensemble, batch).reshape(predictions.shape)
    errors = optax.squared_error(predictions, targets)
    penalty = optax.tree.norm(optax.tree.sub(ensemble.weights, ensemble.start), squared=True)
    return (jnp.mean(errors.sum(axis=0) / batch.rows.noise) + penalty / batch.total) / 2


def _compute_factual_error(samples: Float[Array, "samples rows arms"], rows: Observations) -> Array:
    return optax.squared_error(_select_factual(samples, rows).mean(axis=0), rows.y).mean()


def _select_factual(samples: Float[Array, "samples rows arms"], rows: Observations) -> Array:
    """Return `samples` at the arm that each row received, with shape `(samples, rows)`."""
    factual = jax.nn.one_hot(rows.t, samples.shape[2], dtype=samples.dtype)
    return jnp.sum(samples * factual[None], axis=2)
