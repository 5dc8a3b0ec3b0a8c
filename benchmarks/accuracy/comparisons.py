"""Paired ratios of the methods' scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.accuracy.methods import PEER_METHODS
from benchmarks.accuracy.results import SCORE_COLUMNS


class Ratio(NamedTuple):
    """A ratio of mean scores, its standard error, and the count of data sets that it uses."""

    value: float = np.nan
    standard_error: float = np.nan
    dataset_count: int = 0


def average_estimator_seeds(scores: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each problem, data set and method: the mean over the estimator seeds."""
    return scores.groupby(["problem", "dataset", "method"])[SCORE_COLUMNS].mean().reset_index()


def compute_paired_ratio(scores: pd.DataFrame, metric: str, method: str, reference: str) -> Ratio:
    """Return the mean `metric` of `method` over that of `reference`, on the data sets of both.

    `scores` holds one problem, with one row for each data set and method. The standard error is
    from the delta method.
    """
    values = scores.pivot(index="dataset", columns="method", values=metric)
    pairs = values.reindex(columns=[method, reference]).dropna()
    if pairs.empty:
        return Ratio()
    numerator, denominator = pairs.iloc[:, 0], pairs.iloc[:, 1]
    ratio = numerator.mean() / denominator.mean()
    return Ratio(ratio, (numerator - ratio * denominator).sem() / denominator.mean(), len(pairs))


def compare_with_best_peer(scores: pd.DataFrame, method: str) -> Ratio:
    """Return the largest paired ratio of the √PEHE of `method` to a peer's, on one problem."""
    ratios = (compute_paired_ratio(scores, "pehe", method, peer) for peer in PEER_METHODS)
    return max((ratio for ratio in ratios if ratio.dataset_count), default=Ratio())


def compute_geometric_mean(ratios: Sequence[Ratio]) -> Ratio:
    """Return the geometric mean of the independent `ratios` that have at least one data set.

    A ratio without a standard error is assigned the mean relative variance of the others.
    """
    table = pd.DataFrame([ratio for ratio in ratios if ratio.dataset_count])
    if table.empty:
        return Ratio()
    mean = np.exp(np.log(table.value).mean())
    variance = ((table.standard_error / table.value) ** 2).mean() / len(table)
    return Ratio(mean, mean * np.sqrt(variance), table.dataset_count.sum())
