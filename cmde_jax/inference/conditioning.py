"""Conditioning of sampled models on all the training rows, with expectation propagation."""

import abc
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from cmde_jax._utils.batching import pad_rows, round_up_coarsely
from cmde_jax._utils.precision import cast_floats
from cmde_jax._utils.progress import show_progress
from cmde_jax._utils.threads import create_thread_pool
from cmde_jax.data import Clusters, Dataset, Observations
from cmde_jax.errors import InputError
from cmde_jax.inference.engines import MAX_WORKER_COUNT, Conditioned, Engine, Task
from cmde_jax.likelihood import Likelihood
from cmde_jax.models.hyperprior import Model
from cmde_jax.posterior import Mixture, Normal, Posterior

MAX_NOISE = 1e12  # The site variance of a row of zero weight.
SAMPLE_COUNT, MAX_HEAD_COUNT = 512, 64  # The heads of all members of an ensemble, and of one.
MIN_CLUSTER_COUNT = 64  # Studies with fewer clusters share compiled code.


class WeightedDataset(NamedTuple):
    """Training rows on the host, with their sampling design.

    Attributes:
        data: The rows.
        weights: The fraction of an independent row that each row counts as.
        groups: If rows are clustered, each row's cluster.
        folds: If so, each row's fold. A cluster lies within one fold.
    """

    data: Dataset
    weights: np.ndarray
    groups: np.ndarray | None = None
    folds: np.ndarray | None = None

    def build_clusters(self, size: int, correlations: Any = (0.0, 0.0)) -> Clusters | None:
        """Return the clusters of the rows, padded to `size` rows that belong to none."""
        if self.groups is None:
            return None
        count = round_up_coarsely(int(self.groups.max()) + 1, MIN_CLUSTER_COUNT)
        indices = np.pad(np.int32(self.groups), (0, size - len(self.groups)), constant_values=count)
        with jax.enable_x64(True):
            return Clusters(jnp.asarray(indices), jnp.asarray(correlations, float), count)


class ModelDraws(NamedTuple):
    """Draws from the posterior over models.

    Attributes:
        models: The draws.
        cavity: The approximate posterior of each row's latent value, given the other rows.
        correlations: Those of `Clusters`, if the rows are clustered.
    """

    models: list[Model]
    cavity: Normal
    correlations: np.ndarray | None = None


class InferenceResult(NamedTuple):
    """The result of conditioning.

    Attributes:
        posterior: The mixture over the draws of the model.
        loo_predictions: Each row's expected outcome given the other rows, or the other folds.
    """

    posterior: Posterior
    loo_predictions: np.ndarray | None


class Problem(abc.ABC):
    """What a preset passes to inference, and how it turns the result into a model.

    Attributes:
        training: The rows that the engine conditions on.
        loo_draw_count: The draws whose leave-one-out predictions the model needs.
    """

    training: WeightedDataset
    loo_draw_count = 0

    @abc.abstractmethod
    def sample_models(self, engine: Engine, rng: np.random.Generator) -> ModelDraws:
        """Return as many posterior draws of the model as `engine` should condition."""

    @abc.abstractmethod
    def build_model(self, draws: ModelDraws, result: InferenceResult, engine: str) -> Any:
        """Return the fitted model whose posterior includes that of `result`."""


@dataclass(frozen=True)
class Conditioner:
    """The training rows, padded with rows of zero weight, and each row's current cavity."""

    engine: Engine
    training: WeightedDataset
    clusters: Clusters | None
    cavity: Normal
    row_count: int
    head_count: int

    @classmethod
    def from_draws(cls, engine: Engine, training: WeightedDataset, draws: ModelDraws) -> Self:
        """Pad the rows to a size that shares compiled code, and move them to the device."""
        row_count = len(training.weights)
        size = engine.get_padded_size(row_count)
        clusters = training.build_clusters(size, draws.correlations)
        training, cavity = pad_rows((training, draws.cavity), size)
        with jax.enable_x64(True):
            data, cavity = cast_floats((training.data.replace(x=None), cavity), np.float64)
            data = data.replace(x=cast_floats(training.data.x, engine.dtype))
        head_count = min(SAMPLE_COUNT // len(draws.models), MAX_HEAD_COUNT)
        return cls(engine, training._replace(data=data), clusters, cavity, row_count, head_count)

    def compute_cavity(self, model: Model, rng: np.random.Generator) -> Normal:
        """Return the rows' cavities after one sweep of expectation propagation under `model`."""
        [cavity] = self._run_engine([model], rng, with_loo=True)[1]
        return Normal(cavity.mean[: self.row_count], cavity.variance[: self.row_count])

    def condition(
        self, models: list[Model], loo_count: int, rng: np.random.Generator
    ) -> InferenceResult:
        """Condition each of `models`. The first `loo_count` give leave-one-out predictions."""
        likelihood, loo_predictions = models[0].likelihood, None
        noise = np.asarray(self._compute_sites(models[0], self.training.weights).noise)
        if not np.all(noise > 0):
            raise InputError(
                f"{type(likelihood).__name__} has no valid site at {np.sum(~(noise > 0)):,} rows. "
                "Check that Y is in its support, and that its log_prob is concave."
            )
        # Cavities cost at least as much as conditioning, so only the first models compute them.
        count, with_loo = max(loo_count, 2), loo_count > 0 or not likelihood.is_conjugate
        first, cavities = self._run_engine(models[:count], rng, with_loo)
        state = self._replace_cavity(cavities) if cavities else self
        rest, _ = state._run_engine(models[count:], rng, with_loo=False)
        if self.training.folds is not None:
            cavities = [state._predict_out_of_fold(models, self.training.folds, rng)]
        if loo_count:
            means = [likelihood.compute_expectation(*jax.tree.leaves(c)) for c in cavities]
            loo_predictions = np.mean(means, axis=0)[: self.row_count]
        return InferenceResult(Mixture((*first, *rest)), loo_predictions)

    def _replace_cavity(self, cavities: list[Normal]) -> Self:
        mean = jax.tree.map(lambda *leaves: np.mean(leaves, axis=0), *cavities)
        return replace(self, cavity=mean)

    def _compute_sites(self, model: Model, weights: np.ndarray) -> Observations:
        data = self.training.data
        with jax.enable_x64(True):
            likelihood = cast_floats(model.likelihood, np.float64)
            y, noise = compute_weighted_sites(likelihood, self.cavity, data, weights)
        return Observations(data.x, data.t, y, noise)

    def _run_engine(
        self, models: list[Model], rng: np.random.Generator, with_loo: bool, masks: Any = None
    ) -> tuple[list[Posterior], list[Normal]]:
        """Return each model's posterior, and its cavities if `with_loo` is true.

        `masks` has a row for each model, which is false at the training rows that it omits.
        """

        def condition_model(model: Model, mask: Any, seed: int) -> Conditioned:
            weights = self.training.weights * mask
            clusters = self.clusters and self.clusters.mask(jnp.asarray(weights > 0))
            sites = self._compute_sites(model, weights)
            task = Task(model.prior, sites, clusters, seed, self.head_count, with_loo)
            posterior, cavity = self.engine.condition(task)
            return jax.block_until_ready(posterior), jax.device_get(cavity)

        # Devices that share a computation must all receive their programs in the same order.
        worker_count = min(len(models), MAX_WORKER_COUNT) if jax.local_device_count() == 1 else 1
        seeds = rng.integers(2**31, size=len(models))
        masks = [True] * len(models) if masks is None else masks
        with create_thread_pool(max(worker_count, 1)) as pool:
            jobs = pool.map(condition_model, models, masks, seeds)
            results = list(show_progress(jobs, f"Conditioning ({self.engine.name})", len(seeds)))
        return [result[0] for result in results], [c for _, c in results if c is not None]

    def _predict_out_of_fold(
        self, models: list[Model], folds: np.ndarray, rng: np.random.Generator
    ) -> Normal:
        """Return each row's cavity with its whole fold omitted. The folds cycle over `models`."""
        masks = folds != np.arange(folds.max() + 1)[:, None]
        fold_models = [models[fold % len(models)] for fold in range(len(masks))]
        _, cavities = self._run_engine(fold_models, rng, with_loo=True, masks=masks)
        return jax.tree.map(lambda *leaves: np.choose(folds, leaves), *cavities)


@jax.jit
def compute_weighted_sites(
    likelihood: Likelihood, cavity: Normal, data: Dataset, weights: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return the mean of each row's site, and its variance divided by the row's weight."""
    sites = likelihood.compute_sites(data, cavity)
    noise = jnp.where(weights > 0, jnp.minimum(sites.noise / weights, MAX_NOISE), MAX_NOISE)
    return jnp.where(weights > 0, sites.y, 0), noise
