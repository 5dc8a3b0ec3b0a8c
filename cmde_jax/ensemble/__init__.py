"""The ensemble engine: pure baselearners vmapped over members, their objectives and training."""

from cmde_jax.ensemble.baselearner import Weights, apply, init
from cmde_jax.ensemble.epochs import History
from cmde_jax.ensemble.gram import compute_gram, map_batches
from cmde_jax.ensemble.members import Ensemble, init_ensemble, mirror
from cmde_jax.ensemble.objectives import (
    Batch,
    Objective,
    anchored_ntk,
    anchored_readout,
    factual_error,
    paper_risk,
)
from cmde_jax.ensemble.readout import Readouts, readout_cavity, solve_readouts
from cmde_jax.ensemble.sharding import device_mesh
from cmde_jax.ensemble.training import train

__all__ = [
    "Batch",
    "Ensemble",
    "History",
    "Objective",
    "Readouts",
    "Weights",
    "anchored_ntk",
    "anchored_readout",
    "apply",
    "compute_gram",
    "device_mesh",
    "factual_error",
    "init",
    "init_ensemble",
    "map_batches",
    "mirror",
    "paper_risk",
    "readout_cavity",
    "solve_readouts",
    "train",
]
