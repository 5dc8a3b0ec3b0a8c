"""A model, and the interface of the hyperpriors that variational inference fits."""

import abc
from typing import Any

import jax
import numpy as np
from flax import struct
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from cmde_jax.data import Dataset
from cmde_jax.likelihood import Likelihood
from cmde_jax.prior import Prior


class Model(struct.PyTreeNode):
    """A prior and a likelihood: everything that the hyperparameters determine."""

    prior: Prior
    likelihood: Likelihood


class Hyperprior(struct.PyTreeNode, abc.ABC):
    """A map from a pytree of independent standard normal hyperparameters to a `Model`.

    Attributes:
        likelihood: The likelihood, before its noise is set.
    """

    likelihood: Likelihood

    @abc.abstractmethod
    def create_zeros(self) -> Any:
        """Return the pytree of hyperparameters at its prior mean, as NumPy arrays."""

    @abc.abstractmethod
    def init(self, data: Dataset) -> tuple[Any, Any]:
        """Return the initial hyperparameters, and by what fraction to slow each one's updates."""

    @abc.abstractmethod
    def build_model(self, hyperparameters: Any) -> Model:
        """Return the model at `hyperparameters`, which has the structure of `create_zeros()`."""

    @jax.jit
    def build_from_vector(self, vector: Float[Array, " hyperparameters"]) -> Model:
        """Return the model at hyperparameters that are flattened in the order of their leaves."""
        return self.build_model(ravel_pytree(self.create_zeros())[1](vector))


def allocate_zeros(container: Any, **shapes: tuple[int, ...]) -> Any:
    """Return the named tuple `container` of float32 zeros. A field not in `shapes` is a scalar."""
    return container._make(np.zeros(shapes.get(name, ()), np.float32) for name in container._fields)
