"""The ensemble: stacked baselearners whose outputs are the samples of a posterior."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree, UInt32

from cmde_jax.data.dataset import Rows
from cmde_jax.ensemble.baselearner import Weights, apply, init
from cmde_jax.ensemble.sharding import MEMBER_AXIS, shard_leading_axis
from cmde_jax.posterior import Sampled
from cmde_jax.prior import Prior


class Ensemble(Sampled):
    """A prior and its members. The first axis of every field but `prior` indexes the members.

    Attributes:
        prior: The prior, which defines the networks.
        weights: The current parameters.
        start: The initial parameters, which are the anchors of the anchored objectives.
        seeds: The seed of each member's perturbation of the targets.
        signs: The sign of that perturbation, which is −1 for an antithetic member.
        offsets: None, or the coefficients of the untrainable term `δ(x) = ∇f(x; start) · offsets`
            of He, Lakshminarayanan and Teh (2020). It changes the prior covariance from the NNGP
            kernel to the NTK.
    """

    prior: Prior
    weights: Weights
    start: Weights
    seeds: UInt32[Array, " members"]
    signs: Float[Array, " members"]
    offsets: tuple[PyTree, ...] | None = None

    @jax.jit
    def samples(self, x: Rows) -> Float[Array, "samples rows arms"]:
        """Evaluate every head of every member.

        Args:
            x: The covariates.

        Returns:
            The `members × heads` samples of each row and arm, ordered by member.
        """

        def apply_member(weights: Weights, start: Weights, offsets: PyTree, row: Array) -> Array:
            output = apply(self.prior, weights, row)
            if offsets is None:
                return output

            def apply_initial(hidden: PyTree) -> Array:
                return apply(self.prior, start.replace(hidden=hidden), row)

            return output + jax.jvp(apply_initial, (start.hidden,), (offsets,))[1]

        apply_rows = jax.vmap(apply_member, (None, None, None, 0), out_axes=1)
        outputs = jax.vmap(apply_rows, (0, 0, 0, None))(self.weights, self.start, self.offsets, x)
        return outputs.reshape(-1, *outputs.shape[2:])


@functools.partial(jax.jit, static_argnames=("members", "heads", "ntk"))
def init_ensemble(
    key: PRNGKeyArray, prior: Prior, x: Rows, *, members: int, heads: int = 1, ntk: bool = False
) -> Ensemble:
    """Sample independent members from the prior.

    Args:
        key: The random key.
        prior: The prior, which defines the networks.
        x: The covariates. Only their column count and dtype are used.
        members: The number of members.
        heads: The number of read-out heads of each member.
        ntk: Whether to sample the offsets that `anchored_ntk` needs.

    Returns:
        The untrained ensemble.
    """
    weights_key, offsets_key, seeds_key = jax.random.split(key, 3)

    def init_members(key: PRNGKeyArray) -> Weights:
        return jax.vmap(lambda key: init(key, prior, x[0], heads))(jax.random.split(key, members))

    weights = shard_leading_axis(init_members(weights_key), MEMBER_AXIS)
    seeds = jax.random.bits(seeds_key, (members,), jnp.uint32)
    offsets = init_members(offsets_key).hidden if ntk else None
    return Ensemble(prior, weights, weights, seeds, jnp.ones(members, x.dtype), offsets)


@jax.jit
def mirror(ensemble: Ensemble) -> Ensemble:
    """Add an antithetic copy of each member, with the opposite function and target perturbation.

    After anchored training, the sampling error cancels in the mean of each pair.

    Args:
        ensemble: An untrained ensemble.

    Returns:
        An ensemble with the original members followed by their antithetic copies.
    """
    original = ensemble.replace(prior=None)
    negated = ensemble.start.replace(readout=-ensemble.start.readout)
    antithetic = original.replace(weights=negated, start=negated, signs=-ensemble.signs)
    combined = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), original, antithetic)
    return combined.replace(prior=ensemble.prior)
