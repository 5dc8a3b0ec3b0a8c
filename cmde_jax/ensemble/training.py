"""Gradient-based training of an ensemble, with any objective and any optax optimiser."""

import functools

import jax
import optax
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray, Shaped

from cmde_jax.data.dataset import Observations, take, validate_shapes
from cmde_jax.ensemble import epochs
from cmde_jax.ensemble.baselearner import Weights
from cmde_jax.ensemble.epochs import EarlyStoppingState, History, TrainState, run_epochs
from cmde_jax.ensemble.members import Ensemble
from cmde_jax.ensemble.objectives import Batch, Objective, factual_error
from cmde_jax.ensemble.sharding import MEMBER_AXIS, ROW_AXIS, shard_leading_axis


class Trainer(struct.PyTreeNode):
    """The arguments of `train` that are constant, so that a run can be split into several calls.

    A checkpoint's fingerprint covers the lowered program of `run`, which includes that name and
    the order of these fields. Changing either invalidates existing checkpoints.
    """

    ensemble: Ensemble
    observed: Observations
    validation: Observations | None
    patience: Int[Array, ""] | int
    objective: Objective = struct.field(pytree_node=False)
    optimiser: optax.GradientTransformation = struct.field(pytree_node=False)
    batch_size: int | None = struct.field(pytree_node=False)

    @jax.jit
    def init(self) -> EarlyStoppingState:
        """Return the state before the first epoch."""
        weights = shard_leading_axis(self.ensemble.weights, MEMBER_AXIS)
        error_fn = None if self.validation is None else self._compute_validation_error
        state = TrainState(weights, self.optimiser.init(weights))
        return epochs.init_early_stopping(state, error_fn)

    @jax.jit
    def run(
        self, state: EarlyStoppingState, keys: Shaped[PRNGKeyArray, " epochs"]
    ) -> tuple[EarlyStoppingState, History]:
        """Run one epoch for each of `keys`, and return the new `state` and the learning curves."""
        validate_shapes(self.observed)
        row_count = len(self.observed.y)

        def step(state: TrainState, indices: Int[Array, " rows"]) -> tuple[TrainState, Array]:
            batch = Batch(take(self.observed, indices), indices, row_count)
            batch = shard_leading_axis(batch, ROW_AXIS)

            def loss_fn(weights: Weights) -> Array:
                return self.objective(self._build_ensemble(weights), batch)

            return epochs.apply_gradient_step(self.optimiser, loss_fn, state)

        error_fn = None if self.validation is None else self._compute_validation_error
        return run_epochs(keys, state, step, row_count, self.batch_size, error_fn, self.patience)

    def _build_ensemble(self, weights: Weights) -> Ensemble:
        return self.ensemble.replace(weights=shard_leading_axis(weights, MEMBER_AXIS))

    def _compute_validation_error(self, weights: Weights) -> Array:
        assert self.validation is not None
        ensemble = self._build_ensemble(weights)
        return factual_error(ensemble, shard_leading_axis(self.validation, ROW_AXIS))


@functools.partial(jax.jit, static_argnames=("objective", "optimiser", "epochs", "batch_size"))
def train(
    key: PRNGKeyArray,
    ensemble: Ensemble,
    observed: Observations,
    *,
    objective: Objective,
    optimiser: optax.GradientTransformation,
    epochs: int,
    batch_size: int | None = None,
    validation: Observations | None = None,
    patience: Int[Array, ""] | int = 20,
) -> tuple[Ensemble, History]:
    """Train all members together, in one compiled loop.

    Args:
        key: The random key that shuffles the rows.
        ensemble: The ensemble to train.
        observed: The training observations.
        objective: The function to minimise, such as `paper_risk` or `anchored_readout`.
        optimiser: Any optax optimiser. Reuse the object between calls, because a new one compiles
            the loop again.
        epochs: The maximum number of passes over `observed`.
        batch_size: The number of rows in a batch, or None for all. Each epoch shuffles the rows,
            and drops the last batch if it is incomplete.
        validation: Observations for early stopping, which must be disjoint from `observed`.
        patience: With `validation`, training stops after this many epochs without a lower
            `factual_error`.

    Returns:
        The trained ensemble, and the learning curves. With `validation`, the ensemble has the
        weights with the lowest validation error.
    """
    trainer = Trainer(ensemble, observed, validation, patience, objective, optimiser, batch_size)
    state, history = trainer.run(trainer.init(), jax.random.split(key, epochs))
    return ensemble.replace(weights=state.weights), history
