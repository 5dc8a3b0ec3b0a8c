"""The pytrees that hold the data of the functional core, and simulators."""

from cmde_jax.data.clusters import Clusters
from cmde_jax.data.dataset import Dataset, Observations, take

__all__ = ["Clusters", "Dataset", "Observations", "take"]
