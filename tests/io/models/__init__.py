"""Saved models of every format, with the intervals that they gave. The files never change.

A name that ends in `_2`, `_3` or `_4` has that format, and the others have format 1.
`python -m tests.io.models` writes those of the present format, if they are missing.
"""

from pathlib import Path

import numpy as np

DIRECTORY = Path(__file__).parent
ROW_COUNT = 24


def make_inputs():
    """Return a table, images, SMILES and row indices, built without any random generator."""
    i = np.arange(ROW_COUNT)
    table = {"age": 20.0 + i * 7 % 50, "site": np.array(["north", "south", "west"])[i % 3]}
    images = np.sin(np.outer(i + 1, np.arange(64)) / 9).reshape(ROW_COUNT, 8, 8) ** 2
    smiles = np.array(["CCO", "CCN", "c1ccccc1", "CC(=O)O"])[i % 4]
    return table, images, smiles, i


def make_queries():
    """Return the arguments of `effect_interval` for each model."""
    table, images, smiles, i = make_inputs()
    stores = np.array([f"store {index}" for index in i])
    levels = {"X": {"age": np.where(i == 3, np.nan, table["age"]), "store": stores}}
    dose = {"X": table, "T0": 0.0, "T1": i / 10}
    vectors = {"X": table, "T0": [0.0, 1.0], "T1": np.column_stack([i % 4, i % 5])}
    return {
        "exact": {"X": table},
        "ensemble": {"X": table, "T1": "b"},
        "large": {"X": table},
        "images": {"X": {"image": images, "table": table}},
        "dose": dose,
        "molecules": {"X": table, "T0": "CCO", "T1": smiles},
        "two_stage": vectors,
        "levels_2": levels,
        "dose_2": dose,
        "two_stage_2": vectors,
        "levels_3": levels,
        "dose_3": dose,
        "two_stage_3": vectors,
        "levels_4": levels,
    }
