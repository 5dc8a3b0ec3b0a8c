"""The shared training loop: shuffled minibatches, and early stopping that keeps the best weights.

Checkpoints store `History`, `TrainState` and `EarlyStoppingState` by field name, so renaming a
field makes existing checkpoints unreadable.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree, Shaped

LossFn = Callable[[PyTree], Array]


class History(NamedTuple):
    """The learning curves of a training run. An entry that was not computed is NaN.

    Attributes:
        training: The mean objective over the batches of each epoch.
        validation: The validation error after each epoch.
    """

    training: Float[Array, " epochs"]
    validation: Float[Array, " epochs"]


class TrainState(NamedTuple):
    """The state that is carried between gradient steps.

    Attributes:
        weights: The trainable parameters.
        optimiser: The state of the optax optimiser.
    """

    weights: PyTree
    optimiser: PyTree


class EarlyStoppingState(NamedTuple):
    """The state that is carried between epochs.

    Attributes:
        learner: The state after the last gradient step.
        best: The weights with the lowest validation error, or None without validation.
        best_error: The validation error of `best`, or NaN without validation.
        waited: The number of epochs since `best_error` last decreased.
    """

    learner: TrainState
    best: PyTree
    best_error: Float[Array, ""]
    waited: Int[Array, ""]

    @property
    def weights(self) -> PyTree:
        """The weights to return if training ends in this state."""
        return self.learner.weights if self.best is None else self.best


def apply_gradient_step(
    optimiser: optax.GradientTransformation, loss_fn: LossFn, state: TrainState
) -> tuple[TrainState, Float[Array, ""]]:
    """Return `state` after one step of `optimiser` on `loss_fn`, and the loss before the step."""
    loss, grad = jax.value_and_grad(loss_fn)(state.weights)
    updates, optimiser_state = optax.with_extra_args_support(optimiser).update(
        grad, state.optimiser, state.weights, value=loss, grad=grad, value_fn=loss_fn
    )
    return TrainState(optax.apply_updates(state.weights, updates), optimiser_state), loss


def init_early_stopping(state: TrainState, error_fn: LossFn | None) -> EarlyStoppingState:
    """Return the state before the first epoch. `error_fn` maps weights to a validation error."""
    best, error = (None, jnp.nan) if error_fn is None else (state.weights, error_fn(state.weights))
    return EarlyStoppingState(state, best, jnp.asarray(error, float), jnp.zeros((), int))


def run_epochs(
    keys: Shaped[PRNGKeyArray, " epochs"],
    state: EarlyStoppingState,
    step: Callable[[TrainState, Array], tuple[TrainState, Array]],
    row_count: int,
    batch_size: int | None,
    error_fn: LossFn | None,
    patience: Int[Array, ""] | int,
) -> tuple[EarlyStoppingState, History]:
    """Run one epoch for each key, in a single `scan`.

    Args:
        keys: The random key that shuffles the rows in each epoch.
        state: The state before the first of these epochs.
        step: A function from a state and a batch's row indices to the next state and the loss.
        row_count: The number of training rows.
        batch_size: The number of rows in a batch, or None for all. An incomplete batch is dropped.
        error_fn: A function from weights to the validation error, or None for no early stopping.
        patience: The number of epochs without a lower validation error after which the remaining
            epochs are skipped.

    Returns:
        The final state, and the learning curves.
    """
    size = row_count if batch_size is None else min(batch_size, row_count)
    nan = jnp.full((), jnp.nan, float)

    def run_epoch(state: EarlyStoppingState, key: PRNGKeyArray) -> tuple:
        is_full_batch = size == row_count
        indices = jnp.arange(row_count) if is_full_batch else jax.random.permutation(key, row_count)
        batches = indices[: row_count - row_count % size].reshape(-1, size)
        train_state, losses = jax.lax.scan(step, state.learner, batches)
        mean_loss = losses.mean().astype(float)
        if error_fn is None:
            return state._replace(learner=train_state), History(mean_loss, nan)
        epoch_error = error_fn(train_state.weights).astype(float)
        better = EarlyStoppingState(train_state, train_state.weights, epoch_error, 0 * state.waited)
        worse = state._replace(learner=train_state, waited=state.waited + 1)
        state = jax.lax.cond(epoch_error < state.best_error, lambda: better, lambda: worse)
        return state, History(mean_loss, epoch_error)

    def skip_epoch(state: EarlyStoppingState, key: PRNGKeyArray) -> tuple:
        return state, History(nan, nan)

    def run_unless_stopped(state: EarlyStoppingState, key: PRNGKeyArray) -> tuple:
        return jax.lax.cond(state.waited < patience, run_epoch, skip_epoch, state, key)

    return jax.lax.scan(run_epoch if error_fn is None else run_unless_stopped, state, keys)
