"""Ensemble training that writes checkpoints, and resumes from them after an interruption."""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from jaxtyping import Array, PRNGKeyArray

from cmde_jax.data import Observations
from cmde_jax.ensemble import Ensemble, History, Objective
from cmde_jax.ensemble.training import Trainer
from cmde_jax.errors import InputError

# Orbax deletes every entry of its directory that looks like an old or unfinished checkpoint.
CHECKPOINT_SUBDIRECTORY = "cmde_jax_checkpoints"
STEP_PREFIX = "epoch"
FINGERPRINT_KEY = "job"  # The only key of a checkpoint's custom metadata.


def train_with_checkpoints(
    folder: str | os.PathLike[str],
    key: PRNGKeyArray,
    ensemble: Ensemble,
    observed: Observations,
    *,
    objective: Objective,
    optimiser: optax.GradientTransformation,
    epochs: int,
    batch_size: int | None = None,
    validation: Observations | None = None,
    patience: int = 20,
    every: int = 10,
) -> tuple[Ensemble, History]:
    """Run `train` with periodic checkpoints. Call it again with the same arguments to resume.

    The result does not depend on how often training was interrupted.

    Args:
        folder: The checkpoint directory. Only its subdirectory `cmde_jax_checkpoints` is modified.
        key: The random key that shuffles the rows.
        ensemble: The ensemble to train.
        observed: The training observations.
        objective: The function to minimise.
        optimiser: Any optax optimiser.
        epochs: The maximum number of passes over `observed`.
        batch_size: The number of rows in a batch, or None for all.
        validation: Observations for early stopping, which must be disjoint from `observed`.
        patience: With `validation`, training stops after this many epochs without a lower error.
        every: The number of epochs between checkpoints.

    Returns:
        The trained ensemble, and the learning curves of all epochs.

    Raises:
        InputError: If `folder` holds a checkpoint of other data or settings.
    """
    trainer = Trainer(ensemble, observed, validation, patience, objective, optimiser, batch_size)
    keys = jax.random.split(key, epochs)
    state = trainer.init()
    history = History(*np.full((2, epochs), np.nan, state.best_error.dtype))
    metadata = {FINGERPRINT_KEY: _compute_fingerprint(trainer, keys)}
    directory = Path(folder).absolute()
    first_epoch, path, saved_metadata = _find_latest_checkpoint(directory) or (0, None, metadata)
    if saved_metadata != metadata:
        raise InputError(
            f"{folder} holds a checkpoint of other data or settings. Choose another directory, or "
            f"remove {path}."
        )
    if path is not None:
        with ocp.StandardCheckpointer() as checkpointer:
            state, history = checkpointer.restore(path / "default", (state, history))
    options = ocp.CheckpointManagerOptions(
        max_to_keep=1, step_prefix=STEP_PREFIX, cleanup_tmp_directories=True
    )
    subdirectory = directory / CHECKPOINT_SUBDIRECTORY
    handler = ocp.StandardCheckpointHandler()
    with ocp.CheckpointManager(subdirectory, options=options, item_handlers=handler) as manager:
        for start in range(first_epoch, epochs, every):
            stop = min(start + every, epochs)
            state, new_history = trainer.run(state, keys[start:stop])
            # Saving is asynchronous, so the previous save may still be reading these arrays.
            history = jax.tree.map(np.copy, history)
            history.training[start:stop], history.validation[start:stop] = new_history
            arguments = ocp.args.StandardSave((state, history))
            manager.save(stop, args=arguments, custom_metadata=metadata)
    return ensemble.replace(weights=state.weights), jax.tree.map(jnp.asarray, history)


def _find_latest_checkpoint(directory: Path) -> tuple[int, Path, dict[str, Any]] | None:
    """Return the epoch, path and metadata of the last complete checkpoint that this module wrote.

    Version 0.1.0 wrote its checkpoints directly in `directory`, named by their epoch.
    """
    checkpoints = []
    for path in (*directory.glob("[0-9]*"), *directory.glob(f"{CHECKPOINT_SUBDIRECTORY}/*")):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            epoch = int(path.name.removeprefix(f"{STEP_PREFIX}_"))
            metadata = json.loads((path / "_CHECKPOINT_METADATA").read_bytes())["custom_metadata"]
            if list(metadata) == [FINGERPRINT_KEY]:
                checkpoints.append((epoch, path, metadata))
    return max(checkpoints, key=lambda checkpoint: checkpoint[0], default=None)


def _compute_fingerprint(trainer: Trainer, keys: PRNGKeyArray) -> str:
    """Return a SHA-256 digest of the lowered training program, and of `trainer` and `keys`.

    The program stands for the objective and the optimiser, which have no stable hash of their own.
    """
    program = Trainer.run.lower(trainer, jax.eval_shape(trainer.init), keys).as_text()
    checksums = jax.device_get(_compute_checksums((trainer, jax.random.key_data(keys))))
    return hashlib.sha256(f"{program}{checksums}".encode()).hexdigest()


@jax.jit
def _compute_checksums(tree: Any) -> list[Array]:
    """Return a checksum of each leaf, computed on the devices since a leaf may span many hosts."""

    def compute_checksum(leaf: Array) -> Array:
        bits = jax.lax.bitcast_convert_type(leaf.astype(jnp.float32), jnp.uint32).ravel()
        return jnp.sum(bits * (2 * jnp.arange(bits.size, dtype=jnp.uint32) + 1))

    return [compute_checksum(leaf) for leaf in jax.tree.leaves(tree)]
