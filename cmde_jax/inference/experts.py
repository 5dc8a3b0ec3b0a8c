"""Variational inference for the mixture of experts, vmapped over independent members."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from cmde_jax.data import Dataset, take
from cmde_jax.inference import variational
from cmde_jax.inference.conditioning import WeightedDataset
from cmde_jax.inference.variational import MeanField
from cmde_jax.likelihood import Likelihood
from cmde_jax.models.experts import ExpertNetwork, ExpertParameters, ExpertsPosterior

EXPERT_COUNT, HIDDEN_WIDTH = 32, 32
MEMBER_COUNT, DRAW_COUNT = 5, 6
BATCH_SIZE = 1024  # The rows of a step, sampled with replacement.
HOLDOUT_FRACTION = 0.65  # For this fraction of the steps, each member omits its own fold.
LEARNING_RATE = 0.03  # The peak of the cosine schedule.
# These have an entry for each field of `ExpertParameters`.
RATE_FACTORS = (10.0, 1.0, 1.0, 1.0, 1.0, 0.3, 0.3)
INITIAL_MEAN_SDS = (1.0, 0.01, 0.02, 0.2, 0.5, 0.02, 0.01)
INITIAL_SDS = (1.0, 0.02, 0.02, 0.02, 0.02, 0.01, 0.01)


def _scale_updates(updates: MeanField, _: None) -> MeanField:
    mean = ExpertParameters._make(map(jnp.multiply, updates.mean, RATE_FACTORS))
    return updates.replace(mean=mean, log_sd=optax.tree.scale(2, updates.log_sd))


OPTIMISER = optax.chain(optax.scale_by_adam(0.9, 0.98), optax.stateless(_scale_updates))


@functools.partial(jax.jit, static_argnames="step_count")
def fit_experts(
    key: PRNGKeyArray,
    network: ExpertNetwork,
    likelihood: Likelihood,
    training: WeightedDataset,
    row_count: Int[Array, ""] | int,
    step_count: int = 600,
) -> tuple[ExpertsPosterior, Float[Array, " padded"]]:
    """Fit the mixture of experts.

    Args:
        key: The random key.
        network: The mixture's structure.
        likelihood: The likelihood, before its noise is set.
        training: The padded rows. Their folds run from 0 to 4, and are random if they are None.
        row_count: The number of rows before padding.
        step_count: The number of gradient steps.

    Returns:
        The posterior, and each row's expected outcome as predicted without its fold.
    """
    data, weights = training.data, training.weights
    init_key, fold_key, step_key, draw_key = jax.random.split(key, 4)
    random_folds = jax.random.randint(fold_key, data.y.shape, 0, MEMBER_COUNT)
    folds = random_folds if training.folds is None else training.folds
    is_held_out = folds[None] == jnp.arange(MEMBER_COUNT)[:, None]
    batch_size = min(BATCH_SIZE, len(data.y))
    holdout_steps = int(HOLDOUT_FRACTION * step_count)

    def compute_gradient(
        member: MeanField, key: Array, weights: Array, batch: Dataset, kl_weight: Array
    ) -> MeanField:
        def compute_nll(sample: ExpertParameters, log_sd: Array) -> tuple[Array, None]:
            log_prob = _compute_log_prob(network, sample, likelihood.with_noise(log_sd), batch)
            return -(jnp.sum(log_prob * weights) * row_count / batch_size), None

        return variational.compute_gradient(
            member, _sample_normal(key, member), compute_nll, lambda q: kl_weight * _compute_kl(q)
        ).gradient

    def take_step(index: Array, carry: tuple) -> tuple:
        state, snapshot = carry
        keys = jax.random.split(jax.random.fold_in(step_key, index), MEMBER_COUNT + 1)
        rows = jax.random.randint(keys[0], (batch_size,), 0, row_count)
        member_weights = (~is_held_out[:, rows] | (index >= holdout_steps)) * weights[rows][None]
        kl_weight = jnp.minimum(0.1 + 3 * (index / step_count), 1)
        gradient = jax.vmap(compute_gradient, (0, 0, 0, None, None))(
            state.posterior, keys[1:], member_weights, take(data, rows), kl_weight
        )
        rate = optax.cosine_decay_schedule(LEARNING_RATE, step_count, alpha=0.02)(index)
        state = variational.apply_gradient(state, gradient, OPTIMISER, rate)
        # A moving average removes the noise of the large steps from the held-out predictions.
        average = optax.incremental_update(state.posterior, snapshot, 0.05)
        return state, optax.tree.where(index < holdout_steps, average, snapshot)

    def predict_held_out(member: MeanField, key: Array) -> Float[Array, " padded"]:
        log_gate, latent, _ = network.apply(_sample_weights(key, member), data.x)
        return jnp.sum(jnp.exp(log_gate) * likelihood.mean(_select_arms(latent, data)), axis=0)

    init_keys = jax.random.split(init_key, MEMBER_COUNT)
    members = jax.vmap(_init_member, (0, None, None))(init_keys, network, data.x)
    carry = variational.init(members, OPTIMISER), members
    state, snapshot = jax.lax.fori_loop(0, step_count, take_step, carry)
    keys = jax.random.split(draw_key, (DRAW_COUNT, MEMBER_COUNT))
    draws = jax.vmap(jax.vmap(_sample_weights), (0, None))(keys, state.posterior)
    predictions = jax.lax.map(
        lambda keys: jnp.sum(jax.vmap(predict_held_out)(snapshot, keys) * is_held_out, axis=0), keys
    )
    return ExpertsPosterior(network, jax.tree.map(jnp.concatenate, draws)), predictions.mean(axis=0)


def _init_member(key: PRNGKeyArray, network: ExpertNetwork, x: Float[Array, "rows _"]) -> MeanField:
    features = network.gate(x[0]).size
    terms = network.table(x[0]).size + 1
    arms, experts, hidden = len(network.mixing), EXPERT_COUNT, HIDDEN_WIDTH
    shapes = (
        (features, experts), (1, experts), (experts, terms, arms), (experts, arms - 1),
        (terms, hidden), (hidden, 2 * arms - 1), (terms, 2 * arms - 1),
    )  # fmt: skip

    def fill_fields(values: np.ndarray) -> ExpertParameters:
        return ExpertParameters._make(map(jnp.full, shapes, values.astype(x.dtype)))

    zeros = fill_fields(np.zeros(len(shapes)))
    mean = _sample_weights(key, MeanField(zeros, fill_fields(np.log(INITIAL_MEAN_SDS))))
    mean = mean._replace(experts=mean.experts.at[:, 0].multiply(10))
    return MeanField(mean, fill_fields(np.log(INITIAL_SDS)), jnp.full(arms, -0.7, x.dtype))


def _sample_normal(key: PRNGKeyArray, member: MeanField) -> Float[Array, " size"]:
    return jax.random.normal(key, (optax.tree.size(member.mean),), member.mean.gate.dtype)


def _sample_weights(key: PRNGKeyArray, member: MeanField) -> ExpertParameters:
    return member.sample(_sample_normal(key, member))


def _compute_kl(member: MeanField) -> Float[Array, ""]:
    """Return the divergence from the prior. Unknown prior variances are integrated out."""
    squares = jax.tree.map(lambda m, s: m**2 + jnp.exp(2 * s), member.mean, member.log_sd)

    def integrate_variance(square: Array, axis: int, prior_sd: Array | float) -> Array:
        """Use a hyperprior that counts as one weight of magnitude `prior_sd`."""
        return (square.shape[axis] + 1) * jnp.sum(jnp.log(square.sum(axis) + prior_sd**2))

    expert_sds = jnp.full(squares.experts.shape[1:], 0.02, squares.experts.dtype).at[0].set(0.3)
    known = squares.gate.sum() / 3**2 + squares.bias.sum() + squares.linear.sum()
    unknown = (
        integrate_variance(squares.experts, 0, expert_sds)
        + integrate_variance(squares.odds, 0, 0.3)
        + integrate_variance(squares.hidden, 1, 0.5)
        + integrate_variance(squares.readout, 0, 0.1)
    )
    return (known + unknown) / 2 - optax.tree.sum(member.log_sd)


def _compute_log_prob(
    network: ExpertNetwork, weights: ExpertParameters, likelihood: Likelihood, data: Dataset
) -> Float[Array, " rows"]:
    """Return the joint log probability of the arm and the outcome: both identify a row's expert."""
    log_gate, latent, log_odds = network.apply(weights, data.x)
    log_propensity = jax.nn.log_softmax(jnp.pad(log_odds, ((1, 0), (0, 0), (0, 0))), axis=0)
    log_outcome = likelihood.log_prob(_select_arms(latent, data), data)
    return logsumexp(log_gate + _select_arms(log_propensity, data) + log_outcome, axis=0)


def _select_arms(values: Float[Array, "arms experts rows"], data: Dataset) -> Array:
    """Return `values` at the arm that each row received."""
    received = jax.nn.one_hot(data.t, len(values), axis=0, dtype=values.dtype)
    return jnp.sum(values * received[:, None], axis=0)
