"""The splits and the metrics of each experiment. `docs/experiments.md` lists the corrections."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from benchmarks.accuracy.task import Problem, Task, split_rows
from benchmarks.metrics import compute_rmse
from benchmarks.paper.fashion import VARIANTS, fashion
from cmde_jax.data.simulate import paper_synthetic

SYNTHETIC_TEST_ROW_COUNT = 900
TWINS_TRAIN_COUNT = 9120
Scores = dict[str, float]


class Trial(NamedTuple):
    """One data set of an experiment.

    `score_effects` maps the predicted effects on the test rows to metrics, for which lower is
    better. `truth` holds the true effects, if they are known.
    """

    setting: str
    repeat: int
    task: Task
    score_effects: Callable[[np.ndarray], Scores]
    truth: np.ndarray | None = None

    @classmethod
    def from_problem(cls, setting: str, repeat: int, problem: Problem) -> "Trial":
        """Return a trial that is scored against the true effects of `problem`."""
        truth = problem.effect[:, 0]
        return cls(setting, repeat, problem.task, partial(_score_against_truth, truth), truth)


def simulate_synthetic(directory: Path, train_count: int = 2100) -> Iterator[Trial]:
    """Yield the paper's synthetic problem, which does not read `directory`."""
    row_count = train_count + SYNTHETIC_TEST_ROW_COUNT
    for seed in range(3):
        problem = split_rows(*paper_synthetic(row_count, seed=seed), train_count)
        yield Trial.from_problem(f"{row_count:,} rows", seed, problem)


def load_acic2019(directory: Path) -> Iterator[Trial]:
    """Yield splits of the one ACIC 2019 file that has true effects, each with 500 test rows."""
    data = pd.read_csv(directory / "acic2019/highDim_testdataset1.csv.gz")
    means = pd.read_csv(directory / "acic2019/highDim_testdataset1_cf.csv.gz")[["EY0", "EY1"]]
    fields = data.drop(columns=["Y", "A"]), data.A, data.Y, means
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(data))
        for train_count in (100, 500, 1500):
            problem = _split_by_indices(*fields, order[:train_count], order[-500:])
            yield Trial.from_problem(f"{train_count:,} rows", seed, problem)


def load_twins(directory: Path) -> Iterator[Trial]:
    """Yield Twins with a confounded choice of twin. The truth is the difference within a pair."""
    data = pd.read_csv(directory / "twins/Twin_Data.csv.gz")
    data.columns = data.columns.str.strip("'’")
    x, deaths = data.iloc[:, :-2].astype(float), (data.iloc[:, -2:] < 9999).astype(float)
    risks, counts = x.columns[1:18], ["cigar", "drink", "wtgain", "gestat", "dmeduc", "nprevist"]
    # These codes mark missing values.
    x[risks], x[counts] = x[risks].mask(x[risks] >= 8), x[counts].mask(x[counts] == 99)
    x = pd.get_dummies(x.fillna(x.median()), columns=["adequacy", "pldel", "resstatb"], dtype=float)
    for seed in range(2):
        rng = np.random.default_rng(seed)
        logits = ((x - x.mean()) / x.std()).clip(-3, 3).to_numpy() @ rng.normal(size=x.shape[1])
        t, order = rng.binomial(1, expit(logits / logits.std())), rng.permutation(len(x))
        y = deaths.to_numpy()[np.arange(len(t)), t]
        problem = _split_by_indices(x, t, y, deaths, *np.split(order, [TWINS_TRAIN_COUNT]))
        yield Trial.from_problem("confounded", seed, problem)


def load_jobs(directory: Path) -> Iterator[Trial]:
    """Yield Jobs with the splits and the policy risk of Shalit, Johansson and Sontag (2017)."""
    train, test = (
        np.load(directory / f"jobs/jobs_DW_bin.new.10.{name}.npz") for name in ("train", "test")
    )
    for repeat in range(5):
        order = np.random.default_rng(repeat).permutation(len(train["t"]))
        x, x_test = (pd.DataFrame(data["x"][..., repeat]).add_prefix("x") for data in (train, test))
        t, y = train["t"][order, repeat].astype(int), train["yf"][order, repeat]
        is_randomised = test["e"][:, repeat] == 1
        task = Task(x.iloc[order], t, y, x_test[is_randomised])
        t_test, y_test = test["t"][is_randomised, repeat], test["yf"][is_randomised, repeat]
        yield Trial("Shalit's splits", repeat, task, partial(_score_policy, t_test, y_test))


def load_star(directory: Path) -> Iterator[Trial]:
    """Yield STAR split by teacher covariates, and scored on the test rows' difference in means."""
    data = pd.read_csv(directory / "star/STAR.csv.gz", index_col=0)
    x = data.drop(columns=["ATE", "image_file", "treatment", "score"])
    t, y = data.treatment, data.score
    teachers = x.groupby(list(x.filter(regex="^(trace|degree|career|teaching)"))).ngroup()
    for seed in range(2):
        train, test = _split_groups(teachers.to_numpy(), seed)
        task = Task(x.iloc[train], t.to_numpy()[train], y.to_numpy()[train], x.iloc[test])
        difference = y.iloc[test].groupby(t.iloc[test].to_numpy()).mean().diff().iloc[1]
        yield Trial("table", seed, task, partial(_score_average, difference))


def load_covid(directory: Path) -> Iterator[Trial]:
    """Yield COVID split by patient, with each row's own X-ray and a noiseless true effect."""
    data = pd.read_csv(directory / "covid/metadata.csv.gz")
    images = np.load(directory / "covid/images64.npz")["images"][data.has_image == 1]
    data = data[data.has_image == 1]
    x, means = data.loc[:, "offset":"in_icu"], np.outer(data.tau, [0, 1])
    for seed in range(2):
        indices = _split_groups(data.patientid.to_numpy(), seed)
        for prefix, assignment in (("t_rand", "randomised"), ("t_obs", "confounded")):
            for fraction in (0.1, 0.3, 0.5):
                t = data[f"{prefix}_{fraction}"]
                y = data.Y1.where(t == 1, data.Y0)
                problem = _split_by_indices(x, t, y, means, *indices, images)
                yield Trial.from_problem(f"{assignment}, {fraction}", seed, problem)


def simulate_fashion(directory: Path, train_count: int = 4000) -> Iterator[Trial]:
    """Yield each variant of the Fashion-MNIST study."""
    for seed in range(3):
        for variant in VARIANTS:
            yield Trial.from_problem(variant, seed, fashion(directory, variant, seed, train_count))


PROTOCOLS = {
    "synthetic": simulate_synthetic,
    "acic2019": load_acic2019,
    "twins": load_twins,
    "jobs": load_jobs,
    "star": load_star,
    "covid": load_covid,
    "fashion": simulate_fashion,
}


def _score_against_truth(truth: np.ndarray, effect: np.ndarray) -> Scores:
    return {"√PEHE": compute_rmse(effect, truth), "average's error": abs((effect - truth).mean())}


def _score_average(reference: float, effect: np.ndarray) -> Scores:
    return {"average's error": abs(effect.mean() - reference)}


def _score_policy(t: np.ndarray, y: np.ndarray, effect: np.ndarray) -> Scores:
    """Return the risk of treating the rows of positive `effect`, from randomised `t` and `y`."""
    value = 0.0
    for arm in (0, 1):
        is_recommended = (effect > 0) == arm
        is_concordant = is_recommended & (t == arm)
        mask = is_concordant if is_concordant.any() else t == arm
        value += is_recommended.mean() * y[mask].mean()
    return {"policy risk": 1 - value}


def _split_groups(groups: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return shuffled training indices, and the test indices, which cover 30% of the `groups`."""
    rng, labels = np.random.default_rng(seed), np.unique(groups)
    is_test = np.isin(groups, rng.choice(labels, int(0.3 * len(labels)), replace=False))
    return rng.permutation(np.flatnonzero(~is_test)), np.flatnonzero(is_test)


def _split_by_indices(
    x: pd.DataFrame,
    t: ArrayLike,
    y: ArrayLike,
    means: ArrayLike,
    train_indices: np.ndarray,
    test_indices: np.ndarray,
    images: np.ndarray | None = None,
) -> Problem:
    indices = np.concatenate([train_indices, test_indices])
    arrays = (np.asarray(values)[indices] for values in (t, y, means))
    images = None if images is None else images[indices]
    return split_rows(x.iloc[indices], *arrays, len(train_indices), images)
