"""Simulated studies whose true effects are known."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

PAPER_NOISE_STD = 0.05


class Simulation(NamedTuple):
    """A simulated study with discrete arms, and its ground truth.

    Attributes:
        X: The covariates.
        T: The index of the arm that each row received.
        Y: The outcomes.
        means: The true expected outcome of each row under each arm.
    """

    X: Any
    T: np.ndarray
    Y: np.ndarray
    means: np.ndarray

    @property
    def effect(self) -> np.ndarray:
        """The true effect of arm 1 against arm 0 in each row."""
        return self.means[:, 1] - self.means[:, 0]


class MoleculeSimulation(NamedTuple):
    """A simulated study whose treatments are molecules, and its ground truth.

    Attributes:
        X: The covariates.
        Y: The outcomes.
        candidates: The SMILES string of every molecule, including those that no row received.
        given: The index in `candidates` of the molecule that each row received.
        means: The true expected outcome of each row under each candidate.
    """

    X: pd.DataFrame
    Y: np.ndarray
    candidates: np.ndarray
    given: np.ndarray
    means: np.ndarray

    @property
    def T(self) -> np.ndarray:
        """The SMILES string of the molecule that each row received."""
        return self.candidates[self.given]


def paper_synthetic(rows: int, *, seed: int) -> Simulation:
    """Simulate Appendix D.1 of the CMDE paper: one covariate, and poor overlap in both tails.

    The covariate is `x ~ N(0, 3²)`, the propensity is `sigmoid(x)`, and the expected outcome is
    `1 + sigmoid(x) + t`, so the effect is 1. The noise is `N(0, 0.05²)`.

    Args:
        rows: The number of rows.
        seed: The random seed.

    Returns:
        A study with two arms.

    Examples:
        >>> paper_synthetic(3, seed=0).effect.round(6).tolist()
        [1.0, 1.0, 1.0]
    """
    rng = np.random.default_rng(seed)
    x = rng.normal(0, 3, rows)
    t = rng.binomial(1, expit(x))
    means = 1 + expit(x)[:, None] + np.arange(2)
    return _sample_outcomes(rng, pd.DataFrame({"x": x}), t, means, noise_std=PAPER_NOISE_STD)


def three_arms(rows: int, *, seed: int) -> Simulation:
    """Simulate `paper_synthetic` with three arms, of which arm 1 is most common near `x = 0`.

    Args:
        rows: The number of rows.
        seed: The random seed.

    Returns:
        A study with three arms.
    """
    rng = np.random.default_rng(seed)
    x = rng.normal(0, 3, rows)
    t = np.digitize(x + rng.logistic(size=rows), [-1.5, 1.5])
    means = 1 + expit(x)[:, None] + np.arange(3)
    return _sample_outcomes(rng, pd.DataFrame({"x": x}), t, means, noise_std=PAPER_NOISE_STD)


def clinic(rows: int, *, seed: int) -> Simulation:
    """Simulate a clinic in which sicker patients are treated more often.

    The effect is larger for young patients and for smokers.

    Args:
        rows: The number of rows.
        seed: The random seed.

    Returns:
        A study with two arms.

    Examples:
        >>> list(clinic(10, seed=0).X)
        ['age', 'severity', 'smoker', 'site']
    """
    rng = np.random.default_rng(seed)
    age = rng.uniform(20, 85, rows).round()
    severity = rng.gamma(4, 1, rows).round(1)
    smoker = rng.random(rows) < 0.3
    site = rng.choice(["north", "south", "west"], rows)
    baseline = 70 - 3 * severity - ((age - 40) / 15) ** 2 + 2 * (site == "west")
    effect = 1 + 6 * expit((50 - age) / 5) + 3 * smoker
    table = pd.DataFrame({"age": age, "severity": severity, "smoker": smoker, "site": site})
    t = rng.binomial(1, expit(0.5 * (severity - 4)))
    means = np.column_stack([baseline, baseline + effect])
    return _sample_outcomes(rng, table, t, means, noise_std=3.0)


def shapes(rows: int, *, seed: int) -> Simulation:
    """Simulate 16 by 16 images of a dot, a ring or a bar.

    The shape determines the propensity, the baseline outcome and the effect.

    Args:
        rows: The number of rows.
        seed: The random seed.

    Returns:
        A study with two arms, whose `X` is a dictionary with the modalities "image" and "table".
    """
    rng = np.random.default_rng(seed)
    label = rng.integers(3, size=rows)
    age = rng.uniform(20, 80, rows).round()
    v, u = (axis[None] - rng.uniform(6, 9, (rows, 1, 1)) for axis in np.mgrid[:16, :16])
    masks = [np.hypot(u, v) < 2.5, np.abs(np.hypot(u, v) - 4.5) < 1, np.abs(u) < 1.2]
    images = np.uint8(180 * np.choose(label[:, None, None], masks) + rng.integers(60, size=u.shape))
    baseline = np.array([-2, 0, 2])[label] + age / 30
    effect = np.array([1, 3, -1])[label]
    means = np.column_stack([baseline, baseline + effect])
    covariates = {"image": images, "table": pd.DataFrame({"age": age})}
    return _sample_outcomes(rng, covariates, rng.binomial(1, expit(label - 1)), means, noise_std=1)


def molecules(rows: int, *, seed: int) -> MoleculeSimulation:
    """Simulate a study of 90 fictitious drugs, of which at most 60 are administered.

    Older patients receive larger molecules more often. Oxygen benefits patients with a high
    marker, a ring benefits all patients, and a large molecule harms older patients.

    Args:
        rows: The number of rows.
        seed: The random seed.

    Returns:
        A study whose treatments are SMILES strings.
    """
    rng = np.random.default_rng(seed)
    scaffolds, linkers = ("C", "N", "C1CC1", "c1ccccc1", "C1CCOC1"), ("", "C", "CCC")
    fragments = itertools.product(scaffolds, linkers, ("C", "O", "F", "C#N", "OC", "C(=O)O"))
    smiles = pd.Series(["".join(parts) for parts in fragments])
    counts = (smiles.str.count(regex).to_numpy() for regex in ("[A-Za-z]", "O", "1"))
    atom_counts, oxygen_counts, ring_closure_counts = counts  # A ring has two closure digits.
    age = rng.uniform(20, 80, rows).round()
    marker = rng.normal(size=rows).round(2)
    scaled_age = (age - 50) / 15
    means = (50 - 4 * scaled_age)[:, None] + np.outer(1.5 * marker, oxygen_counts)
    means += ring_closure_counts
    means -= np.outer(scaled_age + 1, atom_counts / 4)
    available = rng.permutation(len(smiles))[:60]
    propensities = softmax(np.outer(scaled_age, atom_counts[available] / 5), axis=1)
    t = available[rng.multinomial(1, propensities).argmax(axis=1)]
    y = rng.normal(means[np.arange(rows), t], 0.7)
    table = pd.DataFrame({"age": age, "marker": marker})
    return MoleculeSimulation(table, y, smiles.to_numpy(object), t, means)


def _sample_outcomes(
    rng: np.random.Generator, covariates: Any, t: np.ndarray, means: np.ndarray, noise_std: float
) -> Simulation:
    """Return a study whose outcomes are `means` at the arms `t`, plus Gaussian noise."""
    return Simulation(covariates, t, rng.normal(means[np.arange(len(t)), t], noise_std), means)
