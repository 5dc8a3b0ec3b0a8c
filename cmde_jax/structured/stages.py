"""SIN's two training stages. In a `Dataset` here, `t` indexes the distinct treatments."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from cmde_jax.data.dataset import Dataset, Rows, take
from cmde_jax.ensemble import epochs
from cmde_jax.ensemble.epochs import History, TrainState, apply_gradient_step
from cmde_jax.structured import robinson
from cmde_jax.structured.robinson import Networks, Robinson, Roles

Treatments = Float[Array, "treatments inputs"]

_apply_members = jax.vmap(robinson.outputs, (None, 0, None))


class Schedule(NamedTuple):
    """The training configuration of one stage.

    Attributes:
        optimiser: Any optax optimiser.
        epochs: The maximum number of passes over the training data.
        batch_size: The number of rows in a batch, or None for all.
        patience: Training stops after this many epochs without a lower validation error.
        repeats: The number of steps on `g` and `h` for each step on `e`, which is `K` in the SIN
            paper. Only `fit_effects` uses it.
    """

    optimiser: optax.GradientTransformation
    epochs: int
    batch_size: int | None = None
    patience: int = 10
    repeats: int = 1


@functools.partial(jax.jit, static_argnames="members")
def init_robinson(
    key: PRNGKeyArray, networks: Networks, x: Rows, treatments: Treatments, *, members: int
) -> Robinson:
    """Sample independent members from the prior.

    Args:
        key: The random key.
        networks: The architecture of every member.
        x: The covariates. Only their column count and dtype are used.
        treatments: The distinct treatments. Only their column count and dtype are used.
        members: The number of members.

    Returns:
        The untrained model.
    """
    rows = Roles(x[0], x[0], treatments[0], x[0])
    sizes = Roles(1, *[networks.size] * 3)

    def init_member(key: PRNGKeyArray) -> Roles:
        modules = map(robinson.build_network, networks.architectures, sizes)
        arguments = zip(modules, jax.random.split(key, 4), rows, strict=True)
        return Roles(*(module.init(key, row) for module, key, row in arguments))

    weights = jax.vmap(init_member)(jax.random.split(key, members))
    return Robinson(networks, weights, jnp.ones((), x.dtype))


@functools.partial(jax.jit, static_argnames="schedule")
def fit_mean(
    key: PRNGKeyArray, model: Robinson, data: Dataset, validation: Dataset, schedule: Schedule
) -> tuple[Robinson, History]:
    """Run stage 1: fit `m` to minimise the mean of `(y − m(x))²`.

    Args:
        key: The random key that shuffles the rows.
        model: The model from `init_robinson`.
        data: The training data.
        validation: The data for early stopping.
        schedule: The training configuration.

    Returns:
        The model with the `m` of lowest validation error, and the learning curves.
    """

    def compute_loss(rows: Dataset, m: PyTree) -> Float[Array, ""]:
        return jnp.mean(_compute_residuals(model.networks, m, rows) ** 2)

    def step(state: TrainState, indices: Array) -> tuple[TrainState, Array]:
        loss_fn = functools.partial(compute_loss, take(data, indices))
        return apply_gradient_step(schedule.optimiser, loss_fn, state)

    state = TrainState(model.weights.m, schedule.optimiser.init(model.weights.m))
    error_fn = functools.partial(compute_loss, validation)
    m, history = _run_stage(key, state, step, error_fn, len(data.y), schedule)
    return model.replace(weights=model.weights._replace(m=m)), history


@functools.partial(jax.jit, static_argnames="schedule")
def fit_effects(
    key: PRNGKeyArray,
    model: Robinson,
    treatments: Treatments,
    data: Dataset,
    validation: Dataset,
    schedule: Schedule,
) -> tuple[Robinson, History]:
    """Run stage 2: with `m` frozen, alternate between fitting `g` and `h`, and fitting `e`.

    `g` and `h` minimise the mean of `(y − m(x) − g(x)ᵀ (h(t) − e(x)))²`, and `e` minimises the mean
    of `‖h(t) − e(x)‖²`.

    Args:
        key: The random key that shuffles the rows.
        model: The model from `fit_mean`.
        treatments: The distinct treatments. `h` encodes each one once in a step, however many
            rows received it.
        data: The training data, whose `t` indexes `treatments`.
        validation: The data for early stopping, whose `t` indexes `treatments`.
        schedule: The training configuration.

    Returns:
        The model with the lowest validation error, and the learning curves.
    """
    architectures, optimiser = model.networks.architectures, schedule.optimiser

    def apply_h(h: PyTree, rows: Dataset) -> Float[Array, "members rows size"]:
        return _apply_members(architectures.h, h, treatments)[:, rows.t]

    def apply_e(e: PyTree, rows: Dataset) -> Float[Array, "members rows size"]:
        return _apply_members(architectures.e, e, rows.x)

    def compute_loss(propensity: Array, rows: Dataset, targets: Array, gh: tuple) -> Array:
        features = _apply_members(architectures.g, gh[0], rows.x), apply_h(gh[1], rows), propensity
        predictions = jax.vmap(robinson.compute_centred_effect)(*features)
        return optax.squared_error(predictions, targets).mean()

    def step(state: TrainState, indices: Array) -> tuple[TrainState, Array]:
        gh_state, e_state = map(TrainState, *state)
        rows = take(data, indices)
        propensity = apply_e(e_state.weights, rows)
        loss_fn = functools.partial(compute_loss, propensity, rows, targets[:, indices])

        def step_gh(gh_state: TrainState, _: None) -> tuple[TrainState, Array]:
            return apply_gradient_step(optimiser, loss_fn, gh_state)

        gh_state, losses = jax.lax.scan(step_gh, gh_state, length=schedule.repeats)
        e_targets = apply_h(gh_state.weights[1], rows)
        e_state, _ = apply_gradient_step(
            optimiser, lambda e: optax.squared_error(apply_e(e, rows), e_targets).mean(), e_state
        )
        return TrainState(*zip(gh_state, e_state, strict=True)), losses[-1]

    def compute_error(weights: tuple) -> Array:
        gh, e = weights
        return compute_loss(apply_e(e, validation), validation, validation_targets, gh)

    m, g, h, e = model.weights
    residuals = [_compute_residuals(model.networks, m, rows) for rows in (data, validation)]
    scale = jnp.sqrt(jnp.mean(residuals[1] ** 2))
    targets, validation_targets = (values / scale for values in residuals)
    state = TrainState(((g, h), e), (optimiser.init((g, h)), optimiser.init(e)))
    ((g, h), e), history = _run_stage(key, state, step, compute_error, len(data.y), schedule)
    return model.replace(weights=Roles(m, g, h, e), scale=scale), history


def _run_stage(
    key: PRNGKeyArray,
    train_state: TrainState,
    step: Callable,
    error_fn: Callable,
    row_count: int,
    schedule: Schedule,
) -> tuple[PyTree, History]:
    """Train with early stopping, and return the best weights and the learning curves."""
    keys = jax.random.split(key, schedule.epochs)
    state = epochs.init_early_stopping(train_state, error_fn)
    state, history = epochs.run_epochs(
        keys, state, step, row_count, schedule.batch_size, error_fn, schedule.patience
    )
    return state.weights, history


def _compute_residuals(networks: Networks, m: PyTree, rows: Dataset) -> Array:
    """Return `y − m(x)`, with shape `(members, rows)`."""
    return rows.y[None] - _apply_members(networks.architectures.m, m, rows.x)[..., 0]
