"""Compare the trained ensemble with the exact posterior, on the synthetic problem and on IHDP."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.accuracy.datasets import load_ihdp
from benchmarks.accuracy.task import Task, split_rows
from benchmarks.options import parse_count
from cmde_jax.convergence import NTK, PAPER, READOUT, posterior_convergence
from cmde_jax.data import Dataset, take
from cmde_jax.data.simulate import paper_synthetic
from cmde_jax.gp import tune
from cmde_jax.likelihood import Gaussian
from cmde_jax.prior import Dense, icm, three_networks
from cmde_jax.report.convergence import plot_after

TUNING_ROW_COUNT = 400
TEST_ROW_COUNT = 100
GRADIENT_ROW_COUNT = 100  # The methods that take gradient steps train on only this many rows.
# Each entry has a training method, its row limit, its widths and its member counts.
SWEEPS = {
    "readout": (READOUT, None, (8, 64, 512), (2, 8, 32)),
    "ntk": (NTK, GRADIENT_ROW_COUNT, (8, 128), (8, 32, 128)),
    "paper": (PAPER, GRADIENT_ROW_COUNT, (128,), (1,)),
}


def measure_convergence(task: Task, arguments: argparse.Namespace) -> pd.DataFrame:
    """Return the `posterior_convergence` table of `task`, for the sweeps that `arguments` selects.

    The prior is the paper's: an arcsine kernel and three networks. Its α's and the noise maximise
    the marginal likelihood.
    """
    x, x_test = (
        jnp.asarray(((frame - task.x.mean()) / task.x.std()).to_numpy())
        for frame in (task.x, task.x_test[:TEST_ROW_COUNT])
    )
    y = (task.y - task.y.mean()) / task.y.std()
    data = take(Dataset(x, jnp.asarray(task.t), jnp.asarray(y)), slice(arguments.max_rows))
    initial_model = icm(Dense("erf"), three_networks(0.5, 0.5, 1.0)), Gaussian(jnp.full(2, -1.0))
    prior, likelihood = tune(*initial_model, take(data, slice(TUNING_ROW_COUNT)), steps=20)
    tables = [
        posterior_convergence(
            jax.random.key(0),
            prior,
            take(likelihood.noisy(data), slice(row_limit)),
            x_test,
            method=method,
            widths=sorted({min(width, arguments.max_width) for width in widths}),
            members=sorted({min(count, arguments.max_members) for count in member_counts}),
        )
        for method, row_limit, widths, member_counts in map(SWEEPS.get, arguments.methods)
    ]
    return pd.concat(tables, ignore_index=True)


def main(argv: Sequence[str] | None = None) -> dict[str, pd.DataFrame]:
    """Print, plot and return the convergence table of each problem."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains ihdp/")
    parser.add_argument("--plot", type=Path, default=Path("docs/posterior_convergence.png"))
    parser.add_argument("--methods", nargs="+", choices=SWEEPS, default=SWEEPS)
    parser.add_argument("--max-rows", type=parse_count, help="a limit on the training rows")
    parser.add_argument("--max-width", type=parse_count, default=512)
    parser.add_argument("--max-members", type=parse_count, default=128)
    arguments = parser.parse_args(argv)
    tasks = {
        "The paper's synthetic problem": split_rows(*paper_synthetic(3000, seed=0), 2100).task,
        "IHDP, draw 1": load_ihdp(arguments.data, 1).task,
    }
    figure, tables = Figure(figsize=(13, 7), layout="constrained"), {}
    for subfigure, (name, task) in zip(figure.subfigures(2), tasks.items(), strict=True):
        with jax.enable_x64(True):
            tables[name] = measure_convergence(task, arguments)
        print(f"\n{name}\n{tables[name].round(4).to_string(index=False)}", flush=True)
        plot_after(subfigure, tables[name], name)
    figure.savefig(arguments.plot, dpi=80)
    return tables


if __name__ == "__main__":
    main()
