"""A mixture of experts: eq. 25, with a learned softmax as the factor of one modality.

An image often shows one of a few classes, and a kernel blurs the boundaries between them. Here a
gate on the image selects an expert, which is linear in the table. A small network on the table is
added to every expert.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from cmde_jax.posterior import Moments, Posterior, TotalInputs, TotalWeights, mix_moments
from cmde_jax.prior import View


class ExpertParameters(NamedTuple):
    """The weights. A *term* is 1 or a column of the table. An *effect* is a baseline or contrast.

    The shared *outputs* are the effects, and then the log odds of each arm against the first.
    """

    gate: Float[Array, "*draws features experts"]
    bias: Float[Array, "*draws 1 experts"]
    experts: Float[Array, "*draws experts terms effects"]
    odds: Float[Array, "*draws experts others"]
    hidden: Float[Array, "*draws terms hidden"]
    readout: Float[Array, "*draws hidden outputs"]
    linear: Float[Array, "*draws terms outputs"]


class ExpertOutputs(NamedTuple):
    """The network's outputs. Rows are the last axis, which is the faster layout."""

    log_gate: Float[Array, "experts rows"]
    latent: Float[Array, "arms experts rows"]
    log_odds: Float[Array, "others experts rows"]


class ExpertNetwork(struct.PyTreeNode):
    """The views that the experts and the gate read, and the map from the effects to the arms."""

    table: View
    gate: View
    mixing: Float[Array, "arms arms"]

    def apply(self, weights: ExpertParameters, x: Float[Array, "rows columns"]) -> ExpertOutputs:
        """Return each expert's probability, its latent outcomes, and its odds of the arms."""
        arm_count = len(self.mixing)
        terms = jnp.pad(self.table(x), ((0, 0), (1, 0)), constant_values=1).T
        shared = weights.readout.T @ jnp.tanh(weights.hidden.T @ terms) + weights.linear.T @ terms
        experts = jnp.einsum("ae,kte->akt", self.mixing, weights.experts)
        return ExpertOutputs(
            jax.nn.log_softmax(weights.gate.T @ self.gate(x).T + weights.bias.T, axis=0),
            experts @ terms + (self.mixing @ shared[:arm_count])[:, None],
            # With unbounded odds, an expert could receive one arm only, leaving the others free.
            shared[arm_count:, None] + 2 * jnp.tanh(weights.odds.T / 2)[:, :, None],
        )


class ExpertsPosterior(Posterior):
    """Draws of the weights. A row's covariance includes the uncertainty about its expert."""

    network: ExpertNetwork
    draws: ExpertParameters

    @jax.jit
    def moments(self, x: Float[Array, "rows columns"]) -> Moments:
        return mix_moments(jax.lax.map(lambda draw: self._mix_experts(draw, x), self.draws))

    @jax.jit
    def totals(self, x: TotalInputs, weights: TotalWeights) -> Moments:
        """Omit the uncertainty about single rows' experts, which averages out."""

        def compute_totals(draw: ExpertParameters) -> Float[Array, " k"]:
            means = jax.vmap(lambda rows: self._mix_experts(draw, rows).mean)(x)
            return jnp.sum(means * weights, axis=(1, 2))

        return Moments.from_samples(jax.lax.map(compute_totals, self.draws))

    def _mix_experts(self, weights: ExpertParameters, x: Float[Array, "rows columns"]) -> Moments:
        with jax.default_matmul_precision("highest"):
            log_gate, latent, _ = self.network.apply(weights, x)
        return Moments.from_samples(latent.transpose(1, 2, 0), jnp.exp(log_gate))
