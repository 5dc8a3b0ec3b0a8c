"""Draw simulated problems from the designs.

A design's name is part of its seed, so renaming a design changes its data.
"""

import zlib

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.accuracy.designs import Surface, draw_survey
from benchmarks.accuracy.development_designs import DEVELOPMENT_DESIGNS
from benchmarks.accuracy.held_out_designs import HELD_OUT_DESIGNS
from benchmarks.accuracy.task import Problem, split_rows

TEST_ROW_COUNT = 1000
DESIGNS = DEVELOPMENT_DESIGNS | HELD_OUT_DESIGNS


def simulate_problem(name: str, seed: int, row_count: int | None = None) -> Problem:
    """Return a problem of the design `name`. `row_count` overrides its training row count."""
    row_count = row_count or DESIGNS[name].row_count
    return split_rows(*draw_dataset(name, seed, row_count + TEST_ROW_COUNT), row_count)


def draw_dataset(
    name: str, seed: int, row_count: int
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """Return the covariates, the arms, the outcomes, and each row's true mean under each arm."""
    design = DESIGNS[name]
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    x, zeros = design.draw_covariates(rng, (design.column_count, row_count)), np.zeros(row_count)

    def evaluate_arms(surfaces: list[Surface]) -> np.ndarray:
        return np.column_stack([zeros] + [zeros + surface(x) for surface in surfaces])

    t = rng.multinomial(1, softmax(evaluate_arms(design.assignment_logits), axis=1)).argmax(axis=1)
    baseline = np.asarray(design.baseline(x))[:, None]
    means = design.inverse_link(baseline + evaluate_arms(design.effects))
    y = design.draw_outcome(rng, means[np.arange(row_count), t], x, t)
    frame = pd.DataFrame(x.T).add_prefix("x")
    if design.draw_covariates is draw_survey:
        for column in frame.columns[3::4]:
            frame[column] = np.array(list("abcde"))[frame[column].astype(int)]
    return frame, t, y, means
