"""Measure the coverage and the bias of average effects over simulated data sets."""

import argparse
from collections.abc import Iterator, Sequence

import pandas as pd

from benchmarks.accuracy.development_designs import DEVELOPMENT_DESIGNS
from benchmarks.accuracy.suite import draw_dataset
from benchmarks.options import parse_count
from cmde_jax import CMDE

DEFAULT_DESIGNS = ("confounded", "no_effect", "subgroups", "heavy_tails", "binary")
FIRST_SEED = 100


def score_dataset(design: str, seed: int, row_count: int) -> Iterator[dict[str, object]]:
    """Fit one data set of `design`, and yield the scores of three sample average effects."""
    x, t, y, means = draw_dataset(design, seed, row_count)
    estimator, effects = CMDE(seed).fit(y, t, X=x), means[:, 1] - means[:, 0]
    unadjusted = y[t == 1].mean() - y[t == 0].mean()
    for target, mask in {"all": t >= 0, "treated": t == 1, "x2 > 0": x.x2 > 0}.items():
        lower, upper = estimator.ate_interval(x[mask], population=False)
        truth = effects[mask].mean()
        yield {
            "design": design,
            "target": target,
            "coverage": lower <= truth <= upper,
            "width": upper - lower,
            "bias": estimator.ate(x[mask]) - truth,
            "bias of mean effect": estimator.effect(x[mask]).mean() - truth,
            "bias unadjusted": unadjusted - truth,
            "bias of zero": -truth,
        }


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    """Print the mean scores, and return the scores of each data set and target."""
    two_arm_designs = [
        name for name, design in DEVELOPMENT_DESIGNS.items() if len(design.effects) == 1
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", nargs="+", choices=two_arm_designs, default=DEFAULT_DESIGNS)
    parser.add_argument("--count", type=parse_count, default=40, help="data sets for each design")
    parser.add_argument("--rows", type=parse_count, default=300, help="rows in each data set")
    arguments = parser.parse_args(argv)
    scores = pd.DataFrame(
        record
        for design in arguments.designs
        for seed in range(FIRST_SEED, FIRST_SEED + arguments.count)
        for record in score_dataset(design, seed, arguments.rows)
    )
    print(scores.groupby("target").mean(numeric_only=True).round(3).to_string(), end="\n\n")
    print(scores.groupby(["target", "design"]).mean().round(3).to_string())
    return scores


if __name__ == "__main__":
    main()
