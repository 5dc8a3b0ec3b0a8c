"""Engines, which turn a prior and Gaussian observations into a posterior."""

import abc
import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from cmde_jax import ensemble, gp
from cmde_jax._utils.batching import round_up_coarsely, round_up_size
from cmde_jax._utils.memory import get_free_memory
from cmde_jax._utils.precision import cast_floats, to_float32
from cmde_jax.data import Clusters, Observations
from cmde_jax.errors import InputError
from cmde_jax.posterior import Normal, Posterior
from cmde_jax.prior import Prior

MAX_EXACT_ROW_COUNT = 12_000  # The time is cubic in the rows, and the memory quadratic.
MAX_WORKER_COUNT = 4  # More workers take memory, and save little time.
MAX_FACTOR_ENTRY_COUNT = 1.5e8  # The entries of the Cholesky factors that the exact engine keeps.
MIN_PADDED_ROW_COUNT = 512  # Smaller tables are padded to it, so that they share compiled code.


Conditioned = tuple[Posterior, Normal | None]  # A posterior, and the cavities of its rows.


class Task(NamedTuple):
    """One model to condition.

    Attributes:
        prior: Its prior.
        sites: The Gaussian observations.
        clusters: The correlations of their errors, or None.
        seed: The seed of an ensemble's hidden layers and perturbations.
        head_count: The posterior samples of an ensemble's member, which share its hidden layers.
        with_loo: Whether to compute the rows' cavities.
    """

    prior: Prior
    sites: Observations
    clusters: Clusters | None
    seed: int
    head_count: int
    with_loo: bool


class Engine(abc.ABC):
    """A method of conditioning.

    Attributes:
        name: The value of an estimator's `engine` that selects it.
        dtype: The precision of its inputs.
    """

    name: str
    dtype: type

    @abc.abstractmethod
    def condition(self, task: Task) -> Conditioned:
        """Return the posterior, and the rows' cavities if `task.with_loo` is true."""

    @abc.abstractmethod
    def get_padded_size(self, row_count: int) -> int:
        """Return the number of rows to pad to, so that similar tables share compiled code."""

    def limit_draw_count(self, draw_count: int, row_count: int) -> int:
        """Return how many of `draw_count` models to condition, given the engine's memory use."""
        return draw_count


class ExactEngine(Engine):
    """The Gaussian process, in float64."""

    name, dtype = "exact", np.float64

    def condition(self, task: Task) -> Conditioned:
        with jax.enable_x64(True):
            posterior = gp.condition(cast_floats(task.prior, np.float64), task.sites, task.clusters)
            return posterior, posterior.cavity() if task.with_loo else None

    def get_padded_size(self, row_count: int) -> int:
        return round_up_size(row_count)

    def limit_draw_count(self, draw_count: int, row_count: int) -> int:
        return min(draw_count, max(int(MAX_FACTOR_ENTRY_COUNT / row_count**2), 1))


class EnsembleEngine(Engine):
    """Networks with random hidden layers, whose read-outs are solved on all local devices."""

    name, dtype = "ensemble", np.float32

    def condition(self, task: Task) -> Conditioned:
        with _use_local_devices():
            members, readouts, sites = _solve_readouts(task)
            cavity = ensemble.readout_cavity(members, readouts, sites) if task.with_loo else None
        return to_float32(members), cavity

    def get_padded_size(self, row_count: int) -> int:
        return round_up_coarsely(row_count, MIN_PADDED_ROW_COUNT)


ENGINES = {engine.name: engine for engine in (EnsembleEngine(), ExactEngine())}


def select_engine(
    name: str, row_count: int, max_auto_exact_count: int, max_draw_count: int
) -> Engine:
    """Return the engine `name`, or else the exact one up to `max_auto_exact_count` rows."""
    if name not in ENGINES:
        name = "exact" if row_count <= max_auto_exact_count else "ensemble"
    if name == "exact":
        _validate_exact_size(row_count, max_draw_count)
    return ENGINES[name]


def _validate_exact_size(row_count: int, max_draw_count: int) -> None:
    if row_count > MAX_EXACT_ROW_COUNT:
        raise InputError(
            f"engine='exact' takes at most {MAX_EXACT_ROW_COUNT:,} rows, as its time is cubic in "
            f"them, but there are {row_count:,}. Use the ensemble engine."
        )
    # Each draw keeps one square matrix, and allocates two more while it is conditioned.
    draw_count = ExactEngine().limit_draw_count(max_draw_count, row_count)
    matrix_count = draw_count + 2 * min(draw_count, MAX_WORKER_COUNT)
    required = matrix_count * 8 * round_up_size(row_count) ** 2
    if required > (free := get_free_memory()):
        raise InputError(
            f"The exact engine needs about {required / 1e9:.1f} GB for {row_count:,} rows, and "
            f"{free / 1e9:.1f} GB are free. Use the ensemble engine, or raise the memory limit."
        )


def _solve_readouts(task: Task) -> tuple[ensemble.Ensemble, ensemble.Readouts, Observations]:
    """Return the solved members, their read-outs, and `sites` at the precision they required."""
    sites = task.sites
    with jax.enable_x64(False):
        key = jax.random.key(task.seed)
        row = np.zeros((1, sites.x.shape[1]), np.float32)
        initial = ensemble.init_ensemble(key, task.prior, row, members=1, heads=task.head_count)
    members, readouts = ensemble.solve_readouts(initial, sites, task.clusters)
    if not np.isfinite(readouts.mean).all():  # Nearly noiseless data needs float64 products.
        initial, sites = cast_floats((initial, sites), np.float64)
        members, readouts = ensemble.solve_readouts(initial, sites, task.clusters)
    return members, readouts, sites


@contextlib.contextmanager
def _use_local_devices() -> Iterator[None]:
    """Enable float64, and shard the rows over the devices of this host."""
    with jax.enable_x64(True), contextlib.ExitStack() as stack:
        if jax.local_device_count() > 1:
            stack.enter_context(jax.set_mesh(ensemble.device_mesh(devices=jax.local_devices())))
        yield
