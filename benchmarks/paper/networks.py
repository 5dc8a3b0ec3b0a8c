"""The paper's neural baselines that no maintained package implements.

Each network maps a batch and a `strength`, which scales its regulariser, to both potential outcomes
and its training loss. flax derives a layer's initial weights from the class names on its path, so
renaming `Trunk` changes the results.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from benchmarks.paper.inputs import Batch

WIDTH = 64
SINKHORN_ITERATION_COUNT = 10


class Trunk(nn.Module):
    """The shared representation of the table, and of the image if there is one."""

    @nn.compact
    def __call__(self, batch: Batch) -> Array:
        hidden = batch.x
        if batch.images is not None:
            image = nn.relu(nn.Conv(16, (4, 4), 2)(batch.images))
            image = nn.relu(nn.Conv(32, (3, 3), 2)(image)).reshape(len(hidden), -1)
            hidden = jnp.hstack([hidden, nn.elu(nn.Dense(WIDTH // 2)(image))])
        return nn.elu(nn.Dense(WIDTH)(nn.elu(nn.Dense(WIDTH)(hidden))))


def apply_head(hidden: Array, dropout_mask: Array | float = 1.0) -> Array:
    """Return the scalar output of a new head with one hidden layer."""
    return nn.Dense(1)(dropout_mask * nn.elu(nn.Dense(WIDTH)(hidden)))[:, 0]


def apply_outcome_heads(hidden: Array) -> Array:
    """Return both potential outcomes, each from a new head."""
    return jnp.stack([apply_head(hidden), apply_head(hidden)], axis=1)


def compute_factual_errors(outcomes: Array, batch: Batch) -> Array:
    """Return the squared error of each row's predicted outcome under its observed arm."""
    return (jnp.where(batch.t == 1, outcomes[:, 1], outcomes[:, 0]) - batch.y) ** 2


def compute_joint_losses(outcomes: Array, logit: Array, batch: Batch) -> Array:
    """Return each row's factual error plus the cross-entropy of `logit` against its arm."""
    factual_errors = compute_factual_errors(outcomes, batch)
    return factual_errors + optax.sigmoid_binary_cross_entropy(logit, batch.t)


class CFRNet(nn.Module):
    """Counterfactual regression (Shalit, Johansson and Sontag, 2017).

    `distance` is `"mmd"` or `"wasserstein"`, between the arms' representations. None gives TARNet.
    """

    distance: str | None = None

    @nn.compact
    def __call__(self, batch: Batch, strength: Array) -> tuple[Array, Array]:
        hidden = Trunk()(batch)
        outcomes = apply_outcome_heads(hidden)
        loss = compute_factual_errors(outcomes, batch).mean()
        if self.distance is None:
            return outcomes, loss
        hidden /= jnp.linalg.norm(hidden, axis=1, keepdims=True)
        squared_distances = jnp.maximum(2 - 2 * hidden @ hidden.T, 1e-6)
        treated, control = (mask / jnp.maximum(mask.sum(), 1) for mask in (batch.t, 1 - batch.t))
        if self.distance == "mmd":
            difference = treated - control
            return outcomes, loss + strength * difference @ jnp.exp(-squared_distances) @ difference
        cost = jnp.sqrt(squared_distances)
        kernel, u = jnp.exp(-10 * stop_gradient(cost)), treated
        for _ in range(SINKHORN_ITERATION_COUNT):
            v = control / (u @ kernel + 1e-12)
            u = treated / (kernel @ v + 1e-12)
        return outcomes, loss + strength * u @ (kernel * cost) @ v


class DONUT(nn.Module):
    """Control outcomes are regularised to be orthogonal to the arm (Hatt and Feuerriegel, 2021)."""

    @nn.compact
    def __call__(self, batch: Batch, strength: Array) -> tuple[Array, Array]:
        hidden = Trunk()(batch)
        outcomes, logit = apply_outcome_heads(hidden), nn.Dense(1)(hidden)[:, 0]
        pseudo_outcome = batch.y - batch.t * jnp.mean(outcomes[:, 1] - outcomes[:, 0])
        epsilon = self.param("epsilon", nn.initializers.zeros, ())
        perturbation = epsilon * (batch.t - nn.sigmoid(logit))
        losses = compute_joint_losses(outcomes, logit, batch)
        penalties = (pseudo_outcome - outcomes[:, 0] - perturbation) ** 2
        return outcomes, jnp.mean(losses + strength * penalties)


class DCNPD(nn.Module):
    """Dropout rises where the propensity is extreme (Alaa, Weisz and van der Schaar, 2017)."""

    @nn.compact
    def __call__(self, batch: Batch, strength: Array) -> tuple[Array, Array]:
        hidden = Trunk()(batch)
        logit = apply_head(jnp.hstack([batch.x, stop_gradient(hidden)]))
        entropy = optax.sigmoid_binary_cross_entropy(logit, nn.sigmoid(logit)) / jnp.log(2)
        keep_rate = stop_gradient(1 - jnp.minimum(strength, 1) * (1 - entropy) / 2)[None, :, None]
        masks = jnp.ones((3, *hidden.shape))
        if self.has_rng("noise"):
            masks = jax.random.bernoulli(self.make_rng("noise"), keep_rate, masks.shape) / keep_rate
        outcomes = jnp.stack([apply_head(hidden * masks[0], mask) for mask in masks[1:]], axis=1)
        return outcomes, compute_joint_losses(outcomes, logit, batch).mean()


class GANITE(nn.Module):
    """GANITE (Yoon, Jordon and van der Schaar, 2018), with its three networks updated together."""

    @nn.compact
    def __call__(self, batch: Batch, strength: Array) -> tuple[Array, Array]:
        generator_input = batch._replace(x=jnp.column_stack([batch.x, batch.t, batch.y]))
        generated = apply_outcome_heads(Trunk()(generator_input))
        imputed = jnp.where(jax.nn.one_hot(batch.t, 2) == 1, batch.y[:, None], generated)
        # A gradient reversal layer, through which the generator opposes the discriminator.
        reversed_gradient = (1 + strength) * stop_gradient(imputed) - strength * imputed
        logit = apply_head(Trunk()(batch._replace(x=jnp.hstack([batch.x, reversed_gradient]))))
        outcomes = apply_outcome_heads(Trunk()(batch))
        inference_losses = jnp.sum((outcomes - stop_gradient(imputed)) ** 2, axis=1)
        return outcomes, jnp.mean(compute_joint_losses(generated, logit, batch) + inference_losses)
