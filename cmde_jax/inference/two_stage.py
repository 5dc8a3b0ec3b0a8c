"""SIN's trained networks, cross-fitted over folds of the rows."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cmde_jax import structured
from cmde_jax.data import Dataset, take
from cmde_jax.data.graphs import Graphs
from cmde_jax.prior import Dense, GraphNetwork
from cmde_jax.structured import Networks, Robinson, Roles, Schedule

TWO_STAGE = "two_stage"
FOLD_COUNT = 5  # Also the number of members.
# Weights are standard normal, so these learning rates are about √fan_in times the authors'.
MEAN_SCHEDULE = Schedule(optax.adamw(0.03, weight_decay=0.5), 400, batch_size=1000, patience=50)
EFFECT_SCHEDULE = Schedule(optax.adamw(0.02, weight_decay=1.0), 100, 2000, patience=8, repeats=5)


def build_networks(column_count: int, graphs: Graphs | None) -> Networks:
    """Return the authors' layout, made narrower and smoother so that it overfits less."""
    m, g, e = Dense("gelu", 2, 96), Dense("gelu", 1, 64, 0.5), Dense("relu", 2, 48, bias_std=0.3)
    h = m if graphs is None else GraphNetwork("relu", 2, 16, 1.4, 0.3, graphs=graphs)
    return Networks(Roles(m, g, h, e), column_count)


def train_members(
    data: Dataset, treatments: np.ndarray, graphs: Graphs | None, seed: int
) -> Iterator[tuple[Robinson, np.ndarray, np.ndarray]]:
    """Train one member for each fold, on the other folds. Its own fold stops each stage early.

    Args:
        data: The rows, where `t` is an index into `treatments`.
        treatments: The columns of each distinct treatment. They are ignored for graphs.
        graphs: The distinct graphs, or None for doses and vectors.
        seed: The seed of the folds and of the initial weights.

    Yields:
        A member, the row indices of its fold, and its predictions at those rows.
    """
    rng = np.random.default_rng(seed)
    fold_size = -(-len(data.y) // FOLD_COUNT)
    order = rng.permutation(len(data.y))
    networks = build_networks(data.x.shape[1], graphs)
    if graphs is not None:  # A graph network reads each graph by its index.
        treatments = np.arange(len(treatments), dtype=np.float32)[:, None]
    for fold in range(FOLD_COUNT):
        # Rotating the rows gives folds of one size, so that the members share compiled code.
        rows, rest = np.split(np.roll(order, -fold * fold_size), [fold_size])
        with jax.enable_x64(False):
            train, test, h = jax.device_put([take(data, rest), take(data, rows), treatments])
            keys = jax.random.split(jax.random.key(rng.integers(2**31)), 3)
            member = structured.init_robinson(keys[0], networks, train.x, h, members=1)
            member, _ = structured.fit_mean(keys[1], member, train, test, MEAN_SCHEDULE)
            member, _ = structured.fit_effects(keys[2], member, h, train, test, EFFECT_SCHEDULE)
            samples = member.samples(jnp.hstack([test.x, h[test.t]]))
        yield member, rows, np.asarray(samples)[0, :, 0]
