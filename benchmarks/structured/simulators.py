"""The two simulators and the two metrics of Kaddour et al. (2021), following the authors' code."""

import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.decomposition import PCA

TEST_ROW_COUNT = 500
TOP_COUNT = 10  # Each test row is scored on this many of its most probable treatments.
SWAP_ROW_COUNT = 200  # Intervals are scored on this many of the test rows.
QM9_PROPERTIES = ["mu", "alpha", "homo", "lumo", "gap", "r2", "zpve", "u0"]


class Task(NamedTuple):
    """The training and the test rows. `t`, `top_treatments` and `swaps` index `treatments`.

    `top_treatments` holds each test row's most probable treatments, in descending order. For the
    first `SWAP_ROW_COUNT` test rows, `swaps` holds three random treatments: two that occur in
    training, and one that does not.
    """

    treatments: list[Any]
    x: np.ndarray
    t: np.ndarray
    y: np.ndarray
    x_test: np.ndarray
    top_treatments: np.ndarray
    swaps: np.ndarray


class Problem(NamedTuple):
    """A task and its ground truth.

    `means` holds the noiseless outcomes under `Task.top_treatments`, and `weights` their weights in
    WPEHE. `swap_effects` holds the effects of the second and the third treatment of `Task.swaps`
    against the first.
    """

    task: Task
    means: np.ndarray
    weights: np.ndarray
    swap_effects: np.ndarray


def simulate_small_world(
    directory: Path | None,
    seed: int,
    bias: float = 10.0,
    train_count: int | None = None,
    treatment_count: int | None = None,
) -> Problem:
    """Simulate Watts-Strogatz graphs: by default 200, on 1,000 rows. `directory` is not read."""
    graphs, path_lengths, connectivities = _draw_graphs(seed, treatment_count or 200)
    rng = np.random.default_rng([seed, 1])
    x = rng.uniform(-1, 1, ((train_count or 1000) + TEST_ROW_COUNT, 20))
    v = _draw_unit_vectors(3, 20, rng)
    effects = np.outer(x @ v[1], 0.2 * path_lengths**2) + np.outer(x @ v[2], connectivities)
    return _assign_treatments(graphs, x, x**2, 100 * (x @ v[0])[:, None] + effects, bias, rng)


def simulate_molecules(
    directory: Path,
    seed: int,
    bias: float = 0.1,
    train_count: int | None = None,
    treatment_count: int | None = None,
) -> Problem:
    """Simulate QM9 molecules on TCGA patients: by default all 10,000, on 4,740 training rows."""
    (genes, gene_scores, molecules), rng = (
        _load_tcga_and_qm9(directory),
        np.random.default_rng(seed),
    )
    order = rng.permutation(len(genes))[: train_count and train_count + TEST_ROW_COUNT]
    x, molecules = genes[order], molecules[:treatment_count]
    properties = molecules[QM9_PROPERTIES].to_numpy(np.float32)
    baseline = 10 * x @ _draw_unit_vectors(1, x.shape[1], rng).T
    means = baseline + 0.01 * gene_scores[order] @ properties.T
    return _assign_treatments(list(molecules.smiles), x, x, means, bias, rng)


SIMULATORS = {"small_world": simulate_small_world, "molecules": simulate_molecules}


def compute_pehe(problem: Problem, outcomes: np.ndarray, k: int, *, weighted: bool) -> float:
    """Return WPEHE@k or UPEHE@k of `outcomes`, over all pairs of the `k` top treatments."""
    first, second = np.array(list(itertools.combinations(range(k), 2))).T
    errors = outcomes - problem.means
    weights = problem.weights[:, first] * problem.weights[:, second] if weighted else None
    return float(np.average((errors[:, second] - errors[:, first]) ** 2, 1, weights).mean())


def _assign_treatments(
    treatments: list[Any],
    x: np.ndarray,
    features: np.ndarray,
    means: np.ndarray,
    bias: float,
    rng: np.random.Generator,
) -> Problem:
    """Draw treatments from a softmax of `bias` times a random linear function of `features`.

    The last `TEST_ROW_COUNT` rows are for test. As in the authors' code, the weights of WPEHE are
    the propensities at a bias of 1, whatever the value of `bias`.
    """
    train, test = slice(-TEST_ROW_COUNT), slice(-TEST_ROW_COUNT, None)
    logits = features @ rng.random((len(treatments), x.shape[1]), np.float32).T
    t = np.argmax(bias * logits[train] + rng.gumbel(size=logits[train].shape), axis=1)
    y = rng.normal(means[np.arange(len(t)), t])
    top_treatments = np.argsort(-logits[test], axis=1)[:, :TOP_COUNT]
    top_means, top_logits = (
        np.take_along_axis(values[test], top_treatments, axis=1) for values in (means, logits)
    )
    seen, unseen = np.unique(t), np.setdiff1d(np.arange(len(treatments)), t)
    candidate_sets = seen, seen, unseen if len(unseen) else seen
    swaps = np.column_stack([rng.choice(indices, SWAP_ROW_COUNT) for indices in candidate_sets])
    swap_means = np.take_along_axis(means[test][:SWAP_ROW_COUNT], swaps, axis=1).T
    task = Task(treatments, x[train], t, y, x[test], top_treatments, swaps)
    weights = softmax(np.float64(top_logits), 1)
    return Problem(task, top_means, weights, swap_means[1:] - swap_means[0])


@functools.cache
def _draw_graphs(seed: int, count: int) -> tuple[list[nx.Graph], np.ndarray, np.ndarray]:
    """Return `count` graphs, their mean shortest path lengths and their node connectivities."""
    rng = np.random.default_rng(seed)
    graphs = [
        nx.connected_watts_strogatz_graph(
            int(rng.integers(10, 120)), int(rng.integers(3, 8)), rng.uniform(0.1, 1), 1000, seed=rng
        )
        for _ in range(count)
    ]
    path_lengths = [nx.average_shortest_path_length(graph) for graph in graphs]
    return graphs, np.array(path_lengths), np.array(list(map(_compute_connectivity, graphs)))


def _compute_connectivity(graph: nx.Graph) -> int:
    """Return the node connectivity. The minimum degree bounds it, which avoids most flow solves."""
    if not nx.is_biconnected(graph):
        return 1
    return 2 if min(degree for _, degree in graph.degree) == 2 else nx.node_connectivity(graph)


@functools.cache
def _load_tcga_and_qm9(directory: Path) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Return gene expression as ranks in (0, 1], its 8 principal components, and the molecules."""
    ranks = rankdata(np.load(directory / "tcga/tcga_rnaseq.npz")["x"].astype(np.float32), axis=0)
    genes = np.float32(ranks / len(ranks))
    gene_scores = PCA(len(QM9_PROPERTIES), random_state=0).fit_transform(genes)
    return genes, gene_scores, pd.read_csv(directory / "qm9/qm9_10k.csv.gz")


def _draw_unit_vectors(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    vectors = rng.random((count, size), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
