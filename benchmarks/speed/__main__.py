"""Time the library and its peers, one process at a time. Run it on an idle machine."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.options import add_peers_option, parse_count
from benchmarks.speed.worker import collect_records

# The default row counts of each part that has any. `--rows` overrides them.
ROW_COUNTS = {
    "kernels": (4000,),
    "engines": (1000, 2000, 4000),
    "rows": (500, 10_000, 100_000, 1_000_000),
    "predictions": (100_000, 300_000, 1_000_000),
    "features": None,  # Each feature has its own.
}
PARTS = ("steps", "kernels", "peers", "engines", "rows", "predictions", "features")
# Each entry has a problem, a peer, and the number of fits by CMDE and by the peer.
COMPARISONS = (("ihdp", "cmgp", 4, 3), ("acic", "bcf", 3, 2), ("100000x30", "causal_forest", 2, 1))


class Benchmark:
    """Measures each part with the command-line `arguments`."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments

    def run_worker(self, module: str, *, is_peer: bool = False, **options: Any) -> pd.DataFrame:
        """Return the records of `module.measure_speed(**options)`, by default from a new process.

        Only `features` may use a compilation cache, since it measures the effect of one.
        """
        if self.arguments.in_process and not is_peer:
            return pd.DataFrame(collect_records(module, options))
        python = self.arguments.peers if is_peer else sys.executable
        command = [python, "-m", "benchmarks.speed.worker", module, json.dumps(options)]
        environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": str(module == "features")}
        lines = subprocess.check_output(command, env=environment, text=True).splitlines()
        return pd.DataFrame(json.loads(line) for line in lines if line.startswith("{"))

    def time_fits(
        self, method: str, problem: str, fit_count: int, *, is_peer: bool = False
    ) -> pd.DataFrame:
        """Return one row with the cold and the warm time of `method` on `problem`."""
        options = {"method": method, "problem": problem, "fit_count": fit_count}
        directory = str(self.arguments.data)
        return self.run_worker(
            "fits", is_peer=is_peer, data_directory=directory, launch_time=time.time(), **options
        )

    def compare_with_peer(
        self, problem: str, peer: str, fit_count: int, peer_fit_count: int
    ) -> pd.DataFrame:
        """Return the times of CMDE and of `peer` on `problem`, and their ratios to CMDE's."""
        table = self.time_fits("cmde", problem, fit_count)
        if not self.arguments.no_peers:
            table = pd.concat([table, self.time_fits(peer, problem, peer_fit_count, is_peer=True)])
        table["warm"] = table.warm.fillna(table.first_fit)  # A peer compiles nothing.
        return table.assign(
            cold_ratio=table.cold / table.cold.iloc[0], warm_ratio=table.warm / table.warm.iloc[0]
        )

    def measure_steps(self) -> pd.DataFrame:
        """Return the time of a training step in JAX, and in two PyTorch implementations."""
        table = self.run_worker("steps", width=self.arguments.width)
        if self.arguments.no_peers:
            return table
        table = table.merge(
            self.run_worker("torch_steps", is_peer=True, width=self.arguments.width)
        )
        return table.assign(
            authors_ratio=table.authors_ms / table.cmde_ms,
            batched_ratio=table.batched_ms / table.cmde_ms,
        )

    def measure_part(self, part: str) -> pd.DataFrame:
        """Return the table of one of `PARTS`."""
        if part == "steps":
            return self.measure_steps()
        if part == "peers":
            return pd.concat(self.compare_with_peer(*comparison) for comparison in COMPARISONS)
        row_counts, column_count = self.arguments.rows or ROW_COUNTS[part], self.arguments.columns
        if part == "engines":
            return pd.concat(
                self.time_fits(engine, f"{row_count}x10", 2)
                for row_count in row_counts
                for engine in ("exact", "ensemble")
            )
        if part == "rows":
            return pd.concat(
                self.time_fits("cmde", f"{count}x{column_count}", 2 if count <= 10_000 else 1)
                for count in row_counts
            ).assign(rows=row_counts)
        if part == "predictions":
            return self.run_worker(part, row_counts=row_counts, column_count=column_count)
        return self.run_worker(part, row_counts=row_counts)


def plot_scaling(table: pd.DataFrame, column_count: int, path: Path) -> None:
    """Plot the time and the memory in the `rows` part's `table` to `path`."""
    figure, label = (
        Figure(figsize=(9, 3.4), layout="constrained"),
        f"rows of {column_count} columns",
    )
    time_axes, memory_axes = figure.subplots(1, 2)
    time_axes.loglog(table.rows, table.cold, "o-", label="from a cold process")
    time_axes.loglog(table.rows, table.warm, "s--", label="warm")
    time_axes.set(xlabel=label, ylabel="seconds to fit and predict")
    time_axes.legend(frameon=False)
    memory_axes.semilogx(table.rows, table.gigabytes, "o-")
    memory_axes.set(xlabel=label, ylabel="peak memory with the input, GB", ylim=(0, None))
    for axes in (time_axes, memory_axes):
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=90)


def main(argv: Sequence[str] | None = None) -> dict[str, pd.DataFrame]:
    """Print and return the table of each part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, default=Path(), help="contains ihdp/ and acic2016/")
    parser.add_argument("--plot", type=Path, default=Path("docs/performance.png"))
    parser.add_argument("--rows", type=parse_count, nargs="+", help=f"for {', '.join(ROW_COUNTS)}")
    parser.add_argument(
        "--columns", type=parse_count, default=50, help="for rows and predictions; at least 10"
    )
    parser.add_argument("--width", type=parse_count, default=512, help="of the networks, for steps")
    parser.add_argument(
        "--in-process",
        action="store_true",
        help="start no process for the library, which invalidates the cold times and peak memory",
    )
    parser.add_argument("--no-peers", action="store_true", help="time only the library")
    add_peers_option(parser)
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"parts must be among {PARTS}, not {sorted(unknown)}")
    tables = {}
    for part in arguments.parts:
        tables[part] = table = Benchmark(arguments).measure_part(part)
        print(f"\n{part}\n{table.to_string(index=False, float_format='{:.3g}'.format)}", flush=True)
        if part == "rows":
            plot_scaling(table, arguments.columns, arguments.plot)
    return tables


if __name__ == "__main__":
    main()
