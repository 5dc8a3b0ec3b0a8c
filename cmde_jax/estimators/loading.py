"""Reading a saved estimator."""

import os

from cmde_jax.causal.arm_model import ArmModel
from cmde_jax.estimators.cmde import CMDE
from cmde_jax.estimators.sin import SIN
from cmde_jax.io.serialization import read_model


def load(path: str | os.PathLike[str]) -> CMDE | SIN:
    """Read an estimator that `save` wrote, in this or an earlier release. This runs no code.

    Args:
        path: The model file.

    Returns:
        The fitted estimator.
    """
    settings, model = read_model(path)
    estimator = CMDE(**settings) if isinstance(model, ArmModel) else SIN(**settings)
    return estimator._set_model(model)
