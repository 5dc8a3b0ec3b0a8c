"""Time one training step of the ensemble on eq. 28, and a large matrix product for reference."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import optax

from benchmarks.speed import step_config as config
from benchmarks.speed.timing import Record, time_warm_call
from cmde_jax.data import Dataset
from cmde_jax.ensemble import init_ensemble, paper_risk, train
from cmde_jax.prior import Dense, icm, lmc, three_networks

STEPS_PER_CALL = 16
OPTIMISER = optax.chain(
    optax.add_decayed_weights(config.WEIGHT_DECAY), optax.sgd(config.LEARNING_RATE, config.MOMENTUM)
)


def time_step(input_count: int, batch_size: int, activation: str, width: int) -> float:
    """Return the seconds of one step, averaged over an epoch."""
    key = jax.random.key(0)
    x = jax.random.normal(key, (STEPS_PER_CALL * batch_size, input_count))
    observations = Dataset(x, jnp.arange(len(x)) % 2, x[:, 0]).with_noise(1.0)
    prior = lmc(*[icm(Dense(activation, width=width), three_networks(1.0, 1.0, 1.0))] * 2)
    ensemble = init_ensemble(key, prior, x, members=config.MEMBER_COUNT)
    options = {"objective": paper_risk, "optimiser": OPTIMISER, "batch_size": batch_size}
    run_epoch = functools.partial(train, key, ensemble, observations, epochs=1, **options)
    return time_warm_call(lambda: jax.block_until_ready(run_epoch())) / STEPS_PER_CALL


def measure_matmul_rate(size: int) -> float:
    """Return the floating-point operations per second of a product of square matrices of `size`."""
    matrix, square = (
        jnp.ones((size, size)),
        jax.jit(lambda a: jnp.matmul(a, a, precision="highest")),
    )
    return 2 * size**3 / time_warm_call(lambda: square(matrix).block_until_ready())


def measure_speed(width: int) -> Iterator[Record]:
    """Yield the step time for each shape, with networks of `width` hidden units."""
    matmul_rate = measure_matmul_rate(4 * width)
    network_count = config.MEMBER_COUNT * config.NETWORKS_PER_MEMBER
    for input_count, batch_size, activation in config.SHAPES:
        seconds = time_step(input_count, batch_size, activation, width)
        # The forward pass and the gradient each take two operations per row and weight.
        operation_count = 4 * network_count * batch_size * (input_count + 1) * width
        yield {
            "shape": f"{input_count}, {batch_size}, {activation}",
            "cmde_ms": 1000 * seconds,
            "fraction_of_matmul_rate": operation_count / seconds / matmul_rate,
            "device": jax.devices()[0].device_kind,
        }
