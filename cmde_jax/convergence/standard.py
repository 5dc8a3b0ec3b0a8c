"""The checks of `cmde converge`: each form of prior before training, and one problem after it."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, PRNGKeyArray

from cmde_jax.convergence.after import NTK, PAPER, READOUT, posterior_convergence
from cmde_jax.convergence.before import prior_convergence
from cmde_jax.data import Dataset
from cmde_jax.data.graphs import Graph, Graphs
from cmde_jax.data.simulate import PAPER_NOISE_STD, paper_synthetic
from cmde_jax.inference.conditioning import WeightedDataset
from cmde_jax.inference.sampler.members import sample_members
from cmde_jax.inference.sampler.rounds import SamplerConfig
from cmde_jax.likelihood import Gaussian
from cmde_jax.models.arms import ArmHyperprior
from cmde_jax.models.config import UnitConfig, WideConfig
from cmde_jax.prior import Columns, Convolutional, Dense, GraphNetwork, Prior, Product
from cmde_jax.prior.coregionalization import icm, lmc, many_arms, three_networks, two_networks

MAX_MEMBER_COUNT = 2**15


def build_paper_forms() -> dict[str, Prior]:
    """Return one prior of each form in the CMDE paper, over two covariates, by name."""
    three = three_networks(control=0.5, treated=0.7, shared=1.0)
    two = two_networks(jnp.array([1.0, 0.8]), jnp.array([0.3, -0.5]))
    arms = many_arms(jnp.array([0.3, 0.4, 0.5]), jnp.array([1.0, 0.8, 0.6]))
    modalities = Product((Dense("relu", view=Columns(0, 1)), Dense("erf", view=Columns(1, 2))))
    return {
        "3 networks": icm(Dense("relu"), three),
        "2 networks": icm(Dense("erf"), two),
        "3 arms": icm(Dense("gelu"), arms),
        "LMC": lmc(icm(Dense("softplus"), three), icm(Dense("cosine"), two)),
        "2 modalities": icm(modalities, two),
    }


def build_structured_forms(key: PRNGKeyArray) -> dict[str, tuple[Prior, Float[Array, "rows _"]]]:
    """Return a prior with an image factor and one with a graph factor, each with random rows."""
    x = jax.random.normal(key, (6, 17))
    mixing = two_networks(jnp.ones(2), jnp.array([0.3, -0.5]))
    table = Dense("erf", view=Columns(0, 1))
    image = Convolutional("relu", view=Columns(1), shape=(4, 4, 1), stride=1, pooling=2)
    graphs = [
        _build_undirected_graph(x[:3, 1:3], [(0, 1, 0), (1, 2, 1)]),  # A path.
        _build_undirected_graph(x[:4, 3:5], [(0, 1, 0), (0, 2, 0), (0, 3, 1)]),  # A star.
        _build_undirected_graph(x[:3, 5:7], [(0, 1, 0), (1, 2, 1), (0, 2, 0)]),  # A triangle.
    ]
    graph = GraphNetwork("relu", view=Columns(1), graphs=Graphs.pack(graphs, types=2))
    graph_rows = x[:, :2].at[:, 1].set(jnp.arange(6) % 3)
    return {
        "image × table": (icm(Product((image, table)), mixing), x),
        "unit × graph": (icm(Product((table, graph)), jnp.ones((1, 1))), graph_rows),
    }


def sample_default_prior(seed: int) -> tuple[Prior, Float[Array, "rows _"]]:
    """Return the prior of one member of `CMDE` on a simulated study, and some of its rows."""
    rng = np.random.default_rng(seed)
    x, t = rng.standard_normal((300, 4), np.float32), rng.integers(2, size=300, dtype=np.int32)
    y = rng.normal(np.sin(x[:, 0] + x[:, 1]) + t * (x[:, 2] > 0) * x[:, 3], 0.3)
    hyperprior = ArmHyperprior.from_covariates(x, [], np.full(2, 0.5), UnitConfig(), WideConfig())
    x = np.pad(x, ((0, 0), (0, hyperprior.column_count - x.shape[1])))
    training = WeightedDataset(Dataset.from_numpy(x, t, y), np.ones(len(y)))
    draws = sample_members(hyperprior, Gaussian(np.zeros(1)), training, False, SamplerConfig(), rng)
    return draws.models[0].prior, jnp.asarray(x[:6])


def check_prior_convergence(key: PRNGKeyArray) -> pd.DataFrame:
    """Run `prior_convergence` over member counts for each form, and widths for a deep prior."""
    x_key, deep_key, key = jax.random.split(key, 3)
    x = jax.random.normal(x_key, (6, 2))
    member_counts = [MAX_MEMBER_COUNT // 4**power for power in reversed(range(6))]
    forms = {name: (prior, x) for name, prior in build_paper_forms().items()}
    tables = {
        name: prior_convergence(key, prior, rows, widths=[8], members=member_counts, repeats=2)
        for name, (prior, rows) in (forms | build_structured_forms(x_key)).items()
    }
    # Its constant dominates the kernel, so one repeat's error is noisier than the other forms'.
    tables["default"] = prior_convergence(
        key, *sample_default_prior(0), widths=[8], members=member_counts, repeats=12
    )
    deep_prior = icm(Dense("tanh", depth=3, weight_std=1.5), three_networks(0.5, 0.7, 1.0))
    tables["3 hidden layers"] = prior_convergence(
        deep_key, deep_prior, x, widths=[2, 4, 8, 16], members=[MAX_MEMBER_COUNT // 8]
    )
    return pd.concat(tables, names=["prior"]).reset_index("prior").reset_index(drop=True)


def check_posterior_convergence(key: PRNGKeyArray) -> pd.DataFrame:
    """Run `posterior_convergence` for each method, on 40 rows of the paper's synthetic problem."""
    study = paper_synthetic(40, seed=0)
    prior = icm(Dense("erf"), three_networks(0.5, 0.5, 1.0))
    with jax.enable_x64(True):
        data = Dataset(*map(jnp.asarray, (study.X.to_numpy() / 3, study.T, study.Y - 2)))
        problem = key, prior, data.with_noise(PAPER_NOISE_STD**2), jnp.linspace(-2, 2, 41)[:, None]
        tables = [
            posterior_convergence(*problem, method=READOUT, widths=[4, 256], members=[2, 8, 32]),
            posterior_convergence(*problem, method=NTK, widths=[4, 256], members=[2, 8, 32]),
            posterior_convergence(*problem, method=PAPER, widths=[256], members=[1]),
        ]
    return pd.concat(tables, ignore_index=True)


def _build_undirected_graph(nodes: Array, edges: list[tuple[int, int, int]]) -> Graph:
    """Return a graph with both directions of each `(node, node, type)` in `edges`."""
    directed = [(*ends, edge_type) for u, v, edge_type in edges for ends in ((u, v), (v, u))]
    return Graph(np.asarray(nodes), np.array(directed))
