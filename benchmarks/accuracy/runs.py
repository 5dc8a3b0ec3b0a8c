"""Select and load the data sets of a benchmark run."""

import argparse
from collections.abc import Sequence

from benchmarks.accuracy.datasets import ACIC_2017_SUBSET, PUBLIC_BENCHMARKS
from benchmarks.accuracy.development_designs import DEVELOPMENT_DESIGNS
from benchmarks.accuracy.held_out_designs import HELD_OUT_DESIGNS
from benchmarks.accuracy.suite import DESIGNS, simulate_problem
from benchmarks.accuracy.task import Problem

PROBLEM_NAMES = (*PUBLIC_BENCHMARKS, *DESIGNS)


def list_indices(name: str) -> range:
    """Return the indices of the data sets of the problem `name`: its draws, settings or seeds."""
    if name in PUBLIC_BENCHMARKS:
        return range(1, PUBLIC_BENCHMARKS[name].dataset_count + 1)
    return range(1, (2 if DESIGNS[name].row_count > 5000 else 10) + 1)


# Each tier maps its problems to the indices of their data sets.
TIERS: dict[str, dict[str, Sequence[int]]] = {
    "quick": {
        "ihdp": range(1, 21),
        "acic": range(1, 6),
        "acic2017": ACIC_2017_SUBSET,
        "realcause_cps": [1],
        "realcause_psid": range(1, 4),
        **{
            name: list_indices(name)[: len(list_indices(name)) // 2] for name in DEVELOPMENT_DESIGNS
        },
    },
    "development": {name: list_indices(name) for name in DEVELOPMENT_DESIGNS},
    "public": {name: list_indices(name) for name in PUBLIC_BENCHMARKS},
    "held_out": {name: list_indices(name) for name in HELD_OUT_DESIGNS},
}


def select_datasets(arguments: argparse.Namespace) -> list[tuple[str, int]]:
    """Return the problem name and the index of each data set that `arguments` selects.

    They are sorted by index, so an interrupted run has covered the problems evenly.
    """
    selection = {name: list_indices(name) for name in arguments.problems or ()}
    for tier in arguments.tier or ():
        for name, indices in TIERS[tier].items():
            selection[name] = sorted({*selection.get(name, ()), *indices})
    shard_number, shard_count = arguments.shard
    datasets = []
    for position, (name, indices) in enumerate(selection.items()):
        for index in indices[: arguments.count]:
            # All seeds of a design are in one shard, so that only one process compiles its shapes.
            shard_key = position if name in DESIGNS else position + indices.index(index)
            is_selected = arguments.indices is None or index in arguments.indices
            if is_selected and shard_key % shard_count == shard_number - 1:
                datasets.append((name, index))
    return sorted(datasets, key=lambda dataset: dataset[1])


def load_problem(name: str, index: int, arguments: argparse.Namespace) -> Problem:
    """Return data set `index` of the problem `name`."""
    if name in PUBLIC_BENCHMARKS:
        return PUBLIC_BENCHMARKS[name].load(arguments.data, index)
    return simulate_problem(name, index, arguments.rows)
