"""The chains against posteriors that are small enough to enumerate or to integrate."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import multivariate_normal, norm

from cmde_jax._utils.precision import to_float32
from cmde_jax.data import take
from cmde_jax.inference.sampler import gibbs
from cmde_jax.inference.sampler.dictionary import Candidates, concatenate_candidates
from cmde_jax.models.arms import ArmHyperprior
from cmde_jax.models.config import Rectified, UnitConfig, WideConfig
from cmde_jax.models.unit_prior import Side

ROW_COUNT, CHAIN_COUNT = 12, 64
LEVEL_SCALES = np.array([0.3, 1.5])
AMPLITUDE = Rectified(*np.array([[0.5], [0.0], [1.0], [0.0]]))


def compute_sequence_probability(tokens, prior):
    """Return the probability of drawing `tokens` in order from the urns, one at a time."""
    counts, probability = np.array(prior.concentrations), 1.0
    for token in tokens:
        urn = prior.membership[prior.membership[:, token] > 0][0]
        probability *= counts[token] / (urn @ counts)
        counts[token] += 1
    return probability


@pytest.fixture(scope="module")
def problem():
    """Return two slots' draws from three correlated lines, and the exact posterior's table."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROW_COUNT, 3)) + rng.normal(size=(ROW_COUNT, 1))
    wide = rng.normal(size=(ROW_COUNT, 1))
    y = rng.normal(0.7 * x[:, 0] + 0.6 * wide[:, 0])
    config = UnitConfig(empty_count=1.0, level_counts=(1.0, 0.5))
    hyperprior = ArmHyperprior.from_covariates(x, [], np.full(2, 0.5), config, WideConfig())
    lines = Candidates.create_lines(np.arange(3)[:, None], Side.BASELINE)
    tokens = concatenate_candidates(Candidates.create_empty(1), lines).compute_tokens(hyperprior)
    units = np.column_stack([np.zeros(ROW_COUNT), x])
    matrix = np.column_stack([units, wide, y])
    with jax.enable_x64(True):
        described = to_float32((hyperprior.units, tokens))
        terms = np.zeros(1, np.int32)
        target = gibbs.Target(matrix.T @ matrix, *described, LEVEL_SCALES, AMPLITUDE, terms)
        zeros = np.zeros((CHAIN_COUNT, 2), np.int32)
        initial = gibbs.ChainState(zeros, zeros, np.zeros((CHAIN_COUNT, 1)))

        def advance_chains(chains, key):
            draws = take(gibbs.run_chains(key, chains, target, 1), 0)
            return draws.chains, draws

        keys = jax.random.split(jax.random.key(0), 300)
        draws = jax.device_get(jax.lax.scan(advance_chains, initial, keys)[1])
        grid = np.linspace(-4, 4, 33)
        amplitudes = np.asarray(AMPLITUDE.transform(grid))

    table = np.zeros((4, 4, 2, 2, len(grid)))
    for a, b, i, j, k in itertools.product(*map(range, table.shape)):
        features = np.column_stack([units[:, [a, b]] * LEVEL_SCALES[[i, j]], amplitudes[k] * wide])
        evidence = multivariate_normal(cov=features @ features.T + np.eye(ROW_COUNT)).logpdf(y)
        drawn = [*tokens.indices[[a, b]].ravel(), *(tokens.first_levels[[a, b]] + [i, j])]
        prior = np.log(compute_sequence_probability(drawn, hyperprior.units)) + norm.logpdf(grid[k])
        table[a, b, i, j, k] = -np.inf if a == b > 0 else evidence + prior
    return jax.tree.map(lambda leaf: leaf[20:], draws), softmax(table), grid, matrix


def test_run_chains_samples_the_posterior_over_units_and_levels(problem):
    draws, table, _, _ = problem
    frequencies = np.zeros(table.shape[:4])
    states = np.concatenate([draws.chains.slots, draws.chains.levels], axis=-1).reshape(-1, 4)
    np.add.at(frequencies, tuple(states.T), 1 / len(states))
    frequencies = (frequencies + frequencies.transpose(1, 0, 3, 2)) / 2  # Slots are exchangeable.
    assert_allclose(frequencies, table.sum(axis=-1), atol=0.01)


def test_run_chains_samples_the_posterior_over_hyperparameters(problem):
    draws, table, grid, _ = problem
    marginal = table.sum(axis=(0, 1, 2, 3))
    assert abs(marginal @ grid) > 0.2  # The data move it away from the prior.
    assert draws.chains.hyperparameters.mean() == pytest.approx(marginal @ grid, abs=0.04)
    assert np.mean(draws.chains.hyperparameters**2) == pytest.approx(marginal @ grid**2, abs=0.06)


def test_run_chains_returns_the_conditional_posterior_of_the_weights(problem):
    draws, _, _, matrix = problem
    features = np.moveaxis(matrix[:, np.insert(draws.chains.slots[-1], 2, 4, axis=1)], 0, 2)
    scales = np.hstack([draws.slot_scales[-1], draws.amplitudes[-1]])
    precision = features @ features.mT + np.eye(3) / scales[:, None] ** 2
    expected = np.linalg.solve(precision, features @ matrix[:, -1:])[..., 0]
    assert_allclose(draws.means[-1], expected, atol=1e-8)
    whitened = draws.errors[-1] @ np.linalg.cholesky(precision)
    assert_allclose(np.cov(whitened.reshape(-1, 3).T), np.eye(3), atol=0.2)
