"""Score the defaults with one optional part removed, to show whether that part earns its cost."""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import pandas as pd

from benchmarks.accuracy.cmde import CMDEEstimate, run_cmde
from benchmarks.accuracy.datasets import PUBLIC_BENCHMARKS
from benchmarks.accuracy.suite import simulate_problem
from benchmarks.accuracy.task import Task
from benchmarks.metrics import compute_coverage, compute_interval_score, compute_rmse
from benchmarks.options import parse_count
from benchmarks.structured import dose
from cmde_jax import OverlapWarning
from cmde_jax.causal.arm_problem import ArmProblem
from cmde_jax.causal.structured_problem import VARIANCE_INFLATION_FACTOR
from cmde_jax.inference.sampler.rounds import SamplerConfig
from cmde_jax.models.config import Rectified, WideConfig

ABSENT = (Rectified(0.0, 0.0),) * 2
# Each variant replaces attributes of `ArmProblem`.
VARIANTS = {
    "default": {"wide_config": WideConfig()},
    "no linear network": {"wide_config": WideConfig(linear=ABSENT)},
    "no RBF on columns": {"wide_config": WideConfig(smooth=ABSENT)},
    "no projection": {"wide_config": WideConfig(link_lines=ABSENT, link_curves=ABSENT)},
    "no warm-up": {"sampler_config": SamplerConfig(warmup_round_count=0)},
}
PROBLEMS = ("ihdp", "strong", "many_confounders", "dose")


def run_variant(task: Task, variant: str) -> CMDEEstimate:
    """Fit `CMDE` with the attributes of `variant`."""
    with mock.patch.multiple(ArmProblem, **VARIANTS[variant]):
        return run_cmde(task)


def score_dataset(name: str, index: int, arguments: argparse.Namespace) -> Iterator[dict]:
    """Yield the scores of each variant on data set `index` of the problem `name`."""
    if name == "dose":
        task, truth = dose.simulate_doses(index, arguments.rows or 1500)
        effect, lower, upper = dose.run_sin(task)
        margin = (upper - lower) / 2 / VARIANCE_INFLATION_FACTOR**0.5
        estimates = {
            "default": (effect, lower, upper),
            "no variance factor": (effect, effect - margin, effect + margin),
        }
    else:
        is_public = name in PUBLIC_BENCHMARKS
        task, truth, *_ = (
            PUBLIC_BENCHMARKS[name].load(arguments.data, index)
            if is_public
            else simulate_problem(name, index, arguments.rows)
        )
        estimates = {variant: run_variant(task, variant)[:3] for variant in VARIANTS}
    for variant, (effect, lower, upper) in estimates.items():
        yield {
            "problem": name,
            "variant": variant,
            "error": compute_rmse(effect, truth),
            "error of the best constant": truth.std(),
            "coverage": compute_coverage(lower, upper, truth),
            "interval score": compute_interval_score(lower, upper, truth),
        }


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    """Print and return the mean scores of each problem and variant."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of the public benchmarks")
    parser.add_argument("--problems", nargs="+", default=PROBLEMS)
    parser.add_argument("--count", type=parse_count, default=5, help="data sets of each problem")
    parser.add_argument("--rows", type=parse_count, help="training rows of a simulated problem")
    arguments = parser.parse_args(argv)
    warnings.simplefilter("ignore", OverlapWarning)
    scores = pd.DataFrame(
        record
        for name in arguments.problems
        for index in range(1, arguments.count + 1)
        for record in score_dataset(name, index, arguments)
    )
    table = scores.groupby(["problem", "variant"], sort=False).mean()
    print(table.round(3).to_string())
    return table


if __name__ == "__main__":
    main()
