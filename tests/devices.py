"""A small training run that tests start in other processes, on four virtual CPU devices.

python -m tests.devices OUTPUT_PATH PROCESS_INDEX PROCESS_COUNT PORT
"""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import optax
from jax.experimental.multihost_utils import process_allgather
from numpy.testing import assert_allclose

from cmde_jax.ensemble import (
    device_mesh,
    init_ensemble,
    paper_risk,
    readout_cavity,
    solve_readouts,
    train,
)
from cmde_jax.inference.engines import EnsembleEngine, Task
from cmde_jax.prior import Dense, icm, three_networks
from tests.problems import make_observations

TRAIN_OPTIONS = {
    "objective": paper_risk,
    "optimiser": optax.adam(0.01),
    "epochs": 6,
    "batch_size": 8,
}
DEVICE_COUNT = 4
TIMEOUT_SECONDS = 200  # For any subprocess of a test.


def make_problem():
    """Return the positional arguments of `train`. The row count does not divide into shards."""
    observed = make_observations(0, row_count=21)
    key = jax.random.key(0)
    prior = icm(Dense("erf", width=8), three_networks(0.5, 0.5, 1.0))
    return key, init_ensemble(key, prior, observed.x, members=4), observed


def compute_core_results():
    """Return the results of the ensemble's functions under the current mesh, by name."""
    key, ensemble, observed = make_problem()
    trained, history = train(key, ensemble, observed, **TRAIN_OPTIONS)
    solved, readouts = solve_readouts(ensemble, observed)
    return {
        "trained": trained.weights.readout,
        "history": history.training,
        "solved": solved.weights.readout,
        "cavity": readout_cavity(ensemble, readouts, observed).mean,
    }


def compute_engine_results():
    """Return the results of the estimators' engine, which builds its own mesh of local devices."""
    _, ensemble, observed = make_problem()
    posterior, cavity = EnsembleEngine().condition(
        Task(ensemble.prior, observed, None, 0, 64, True)
    )
    return np.column_stack([posterior.moments(observed.x).mean, cavity.mean])


def run_on_four_devices(output_directory, process_count):
    """Run this module in `process_count` processes, and return the results of the first."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = str(listener.getsockname()[1])
    command = [sys.executable, "-m", "tests.devices"]
    processes = [
        subprocess.Popen(
            [*command, output_directory / f"{index}.npz", str(index), str(process_count), port],
            env=os.environ | {"JAX_PLATFORMS": "cpu"},
        )
        for index in range(process_count)
    ]
    try:
        assert [process.wait(TIMEOUT_SECONDS) for process in processes] == [0] * process_count
    finally:
        for process in processes:
            process.kill()
            process.wait()
    return np.load(output_directory / "0.npz")


def assert_core_results_match(actual):
    """Assert that the members were sharded, and that `actual` equals the result on one device."""
    assert actual["shard_fraction"] == 0.5
    for name, expected in compute_core_results().items():
        assert_allclose(actual[name], expected, atol=2e-4, err_msg=name)


def main(output_path, process_index, process_count, port):
    """Compute the results on this process's share of the devices, and save them."""
    jax.config.update("jax_num_cpu_devices", DEVICE_COUNT // process_count)
    if process_count > 1:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(address, num_processes=process_count, process_id=process_index)
    with jax.set_mesh(device_mesh(members=2)):
        results = compute_core_results()
    shard_fraction = len(results["trained"].addressable_shards[0].data) / len(results["trained"])
    results = process_allgather(results, tiled=True)
    if process_count == 1:
        results["engine"] = compute_engine_results()
    np.savez(output_path, shard_fraction=shard_fraction, **results)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
