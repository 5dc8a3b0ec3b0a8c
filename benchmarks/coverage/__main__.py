"""Print each case's mean estimate, error, coverage and interval width over simulated data sets."""

import argparse
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks.coverage.cases import CASES, Result
from benchmarks.options import parse_count
from cmde_jax import OverlapWarning


def score_result(result: Result) -> dict[str, object]:
    """Return the means of the fields of `result`, and its squared error, coverage and width."""
    truth, unadjusted, estimate, lower, upper = map(np.asarray, result[1:])
    return {
        "target": result.target,
        "truth": np.mean(truth),
        "unadjusted": np.mean(unadjusted),
        "estimate": np.mean(estimate),
        "squared_error": np.mean((estimate - truth) ** 2),
        "coverage": np.mean((lower <= truth) & (truth <= upper)),
        "width": np.mean(upper - lower),
    }


def main(argv: Sequence[str] | None = None) -> dict[str, pd.DataFrame]:
    """Print and return a table for each case, with one row for each target."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--count", type=parse_count, default=40, help="data sets for each case")
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args(argv)
    warnings.simplefilter("ignore", OverlapWarning)
    seeds, tables = range(arguments.first_seed, arguments.first_seed + arguments.count), {}
    for name in arguments.cases:
        results = [result for seed in seeds for result in CASES[name](np.random.default_rng(seed))]
        table = pd.DataFrame(map(score_result, results)).groupby("target", sort=False).mean()
        table.insert(3, "rmse", np.sqrt(table.pop("squared_error")))
        print(f"{name}\n{table.round(3).to_string(index_names=False)}", flush=True)
        tables[name] = table
    return tables


if __name__ == "__main__":
    main()
