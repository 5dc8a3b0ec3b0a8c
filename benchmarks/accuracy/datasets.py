"""Loaders for the public benchmarks. `docs/accuracy.md` describes the data directory."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.accuracy.task import Problem, Task, split_rows

ACIC_TEST_ROW_COUNT = 802
# Settings 3, 5, 11, 16, 19, 21, 22 and 29 of the file, as indices from 1.
ACIC_2017_SUBSET = (4, 6, 12, 17, 20, 22, 23, 30)
# The column count, the row count and the draw of each data set of a design of grf.
GRF_VARIANTS = tuple(itertools.product((10, 20), (800, 1600), (0, 1)))


def load_ihdp(directory: Path, draw: int) -> Problem:
    """Return IHDP's `draw`, from 1 to 100, with its published split."""
    splits = [np.load(directory / f"ihdp/ihdp_npci_1-100.{name}.npz") for name in ("train", "test")]
    x, t, y, mu0, mu1 = (
        np.concatenate([split[name][..., draw - 1] for split in splits])
        for name in ("x", "t", "yf", "mu0", "mu1")
    )
    means, train_count = np.column_stack([mu0, mu1]), len(splits[0]["t"])
    return split_rows(pd.DataFrame(x).add_prefix("x"), t.astype(int), y, means, train_count)


def load_acic(directory: Path, instance: int, *, one_hot: bool = False) -> Problem:
    """Return ACIC 2016's `instance`, from 1 to 10. The last 802 of its 4,802 rows are for test."""
    x = pd.read_csv(directory / "acic2016/x.csv.gz")
    if one_hot:
        x = pd.get_dummies(x, dtype=float)
    draw = pd.read_csv(directory / f"acic2016/zymu_{instance}.csv.gz")
    y, means = np.where(draw.z == 1, draw.y1, draw.y0), draw[["mu0", "mu1"]].to_numpy()
    return split_rows(x, draw.z.to_numpy(), y, means, len(x) - ACIC_TEST_ROW_COUNT)


def _make_in_sample_problem(
    x: pd.DataFrame, t: np.ndarray, y: np.ndarray, effect: np.ndarray
) -> Problem:
    """Return the problem that trains and tests on all the rows."""
    return Problem(Task(x, t.astype(int), y.astype(float), x), effect.astype(float)[:, None])


def load_acic_setting(directory: Path, index: int) -> Problem:
    """Return further setting `index` of ACIC 2016, from 1 to 35, to be scored in sample."""
    x = pd.read_csv(directory / "acic2016/x.csv.gz")
    with np.load(directory / "acic2016/more_settings.npz") as archive:
        t, y, effect, satt = (archive[key][index - 1] for key in ("t", "y", "tau", "satt"))
    return _make_in_sample_problem(x, t, y, effect)._replace(treated_effect=satt)


def load_acic_2017(directory: Path, index: int) -> Problem:
    """Return the first replication of ACIC 2017's setting `index`, from 1 to 32, in sample."""
    with np.load(directory / "acic2017/acic2017.npz") as archive:
        x = pd.DataFrame(archive["x"].astype(float)).add_prefix("x")
        for column in x.columns[archive["categorical"]]:
            x[column] = x[column].map("level_{:g}".format)
        t, y = (archive[key][index - 1, 0] for key in ("t", "y"))
        return _make_in_sample_problem(x, t, y, archive["tau"][index - 1])


def load_realcause(directory: Path, index: int, *, sample: str) -> Problem:
    """Return draw `index`, from 1 to 10, of RealCause's LaLonde `sample`: `"cps"` or `"psid"`.

    The permutation, the split and the noisy target of √PEHE follow CausalPFN's protocol.
    """
    with np.load(directory / f"realcause/realcause_lalonde_{sample}.npz") as archive:
        order = np.random.default_rng(42 + index - 1).permutation(len(archive["x"]))
        x = pd.DataFrame(archive["x"][order].astype(float), columns=archive["columns"].tolist())
        t, y0, y1 = (archive[key][index - 1, order].astype(float) for key in ("t", "y0", "y1"))
        means = np.column_stack([archive["mu0"], archive["mu1"]])[order].astype(float)
    train_count = int(0.9 * len(x))
    problem = split_rows(x, t.astype(int), np.where(t == 1, y1, y0), means, train_count)
    return problem._replace(noisy_effect=(y1 - y0)[train_count:, None])


def load_grf_design(directory: Path, index: int, *, design: str) -> Problem:
    """Return variant `index` in `GRF_VARIANTS`, from 1, of `design`: `"aw1"` to `"aw3"`."""
    column_count, row_count, draw = GRF_VARIANTS[index - 1]
    with np.load(directory / "grf/grf_causal.npz") as archive:
        x, t, y, x_test, effect = (
            archive[f"{design}_p{column_count}_n{row_count}_{key}"][draw].astype(float)
            for key in ("x", "t", "y", "x_test", "tau_test")
        )
    x, x_test = (pd.DataFrame(values).add_prefix("x") for values in (x, x_test))
    return Problem(Task(x, t.astype(int), y, x_test), effect[:, None])


class PublicBenchmark(NamedTuple):
    """A loader, which takes the data directory and an index from 1 to `dataset_count`."""

    load: Callable[[Path, int], Problem]
    dataset_count: int


PUBLIC_BENCHMARKS = {
    "ihdp": PublicBenchmark(load_ihdp, 100),
    "acic": PublicBenchmark(load_acic, 10),
    "acic_one_hot": PublicBenchmark(partial(load_acic, one_hot=True), 10),
    "acic_settings": PublicBenchmark(load_acic_setting, 35),
    "acic2017": PublicBenchmark(load_acic_2017, 32),
    "realcause_cps": PublicBenchmark(partial(load_realcause, sample="cps"), 10),
    "realcause_psid": PublicBenchmark(partial(load_realcause, sample="psid"), 10),
    **{
        f"grf_{design}": PublicBenchmark(partial(load_grf_design, design=design), len(GRF_VARIANTS))
        for design in ("aw1", "aw2", "aw3")
    },
}
