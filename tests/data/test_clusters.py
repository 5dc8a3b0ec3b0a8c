"""Clustered errors in both engines, and the estimates of their correlations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.data import Clusters, Observations, intraclass, take
from cmde_jax.ensemble import init_ensemble, readout_cavity, solve_readouts
from cmde_jax.gp import condition
from cmde_jax.io.serialization import read_model, write_model
from cmde_jax.prior import Columns, Prior, UnitComponent
from tests.clusters import compute_error_covariance, make_clusters
from tests.problems import make_observations, make_query_rows

pytestmark = pytest.mark.usefixtures("float64")
MIXING = np.array([[1.0, 0.3], [0.6, -0.8]])


def condition_exact(prior, observed, clusters, path):
    write_model(path, {}, condition(prior, observed, clusters))
    posterior = read_model(path)[1]
    return posterior, posterior.cavity()


def condition_ensemble(prior, observed, clusters, path):
    untrained = init_ensemble(jax.random.key(0), prior, observed.x, members=1, heads=8000)
    ensemble, readouts = solve_readouts(untrained, observed, clusters)
    return ensemble, readout_cavity(ensemble, readouts, observed)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("engine", "tolerance"), [(condition_exact, 1e-8), (condition_ensemble, 0.05)]
)
def test_clustered_posterior_matches_dense_algebra_without_masked_rows(engine, tolerance, tmp_path):
    is_included = np.arange(40) % 5 > 0
    observed, clusters = make_observations(0, row_count=40), make_clusters(40)
    x = observed.x + 2  # The cluster effects are confounded with features of non-zero mean.
    observed = observed.replace(x=x, noise=jnp.where(is_included, observed.noise, 1e12))
    prior = Prior((UnitComponent(Columns(), jnp.asarray(MIXING)),))
    posterior, cavity = engine(prior, observed, clusters.mask(is_included), tmp_path / "model.npz")

    phi, y, noise = np.asarray(x) * MIXING[observed.t], np.asarray(observed.y), observed.noise
    errors = compute_error_covariance(observed, clusters)[np.ix_(is_included, is_included)]
    weighted = np.linalg.solve(errors, phi[is_included]).T
    covariance = np.linalg.inv(np.eye(2) + weighted @ phi[is_included])
    mean = covariance @ weighted @ y[is_included]
    query = np.asarray(make_query_rows())[:, None] * MIXING[None]
    moments = posterior.moments(make_query_rows())
    assert_allclose(moments.mean, query @ mean, atol=1e-8)
    expected_variance = np.einsum("nai,ij,naj->na", query, covariance, query)
    assert_allclose(np.einsum("naa->na", moments.covariance), expected_variance, rtol=tolerance)

    variance = np.einsum("ni,ij,nj->n", phi, covariance, phi)
    cavity_variance = 1 / (1 / variance - 1 / noise)
    assert_allclose(cavity.variance, cavity_variance, rtol=1e-6)
    assert_allclose(cavity.mean, cavity_variance * (phi @ mean / variance - y / noise), atol=1e-6)


def simulate_residuals(correlations, t, indices):
    rng, (cluster, cell) = np.random.default_rng(0), correlations
    effects = rng.normal(size=(indices.max() + 1, 3))
    residuals = cluster**0.5 * effects[indices, 2] + cell**0.5 * effects[indices, t]
    return residuals + (1 - cluster - cell) ** 0.5 * rng.normal(size=len(t))


def fit_correlations(residuals, t, indices, count):
    clusters = Clusters(jnp.asarray(indices), jnp.zeros(2), count)
    fit = jax.jit(Clusters.fit_correlations, static_argnums=3)
    return np.asarray(fit(clusters, jnp.asarray(residuals), jnp.asarray(t), 2))


@pytest.mark.parametrize("correlations", [(0.0, 0.0), (0.3, 0.0), (0.0, 0.3), (0.5, 0.2)])
def test_fit_correlations_recovers_both_values(correlations):
    indices, t = np.arange(8000) // 8, np.arange(8000) % 2
    residuals = simulate_residuals(correlations, t, indices)
    assert_allclose(fit_correlations(residuals, t, indices, 1024), correlations, atol=0.035)


def test_fit_correlations_splits_equally_if_the_arm_is_constant_within_clusters():
    indices = np.arange(8000) // 8
    residuals = simulate_residuals((0.4, 0.0), indices % 2, indices)
    assert_allclose(fit_correlations(residuals, indices % 2, indices, 1024), 0.2, atol=0.015)


@pytest.mark.parametrize("scale", [0.0, 1.0])
def test_fit_correlations_is_bounded_for_duplicate_rows_and_an_empty_arm(scale):
    indices, t = np.arange(8000) // 8, np.zeros(8000, int)
    residuals = scale * simulate_residuals((1.0, 0.0), t, indices)
    correlations = fit_correlations(residuals, t, indices, 1024)
    assert 0 < correlations.min() < correlations.sum() <= 0.98


def test_fit_correlations_matches_dense_quadrature_without_masked_rows():
    observed, clusters = make_observations(0, row_count=16), make_clusters(16)
    masked = clusters.mask(jnp.arange(16) < 12)
    actual = masked.fit_correlations(observed.y.at[12:].set(jnp.nan), observed.t, 2)

    x, t, y, _ = jax.tree.leaves(take(jax.device_get(observed), slice(12)))
    rows, arms = Observations(x, t, y, np.ones(12)), np.eye(2)[t]
    indices, values, weights = np.asarray(clusters.indices)[:12], [], []
    ratios = np.geomspace(intraclass.MIN_RATIO, 49, intraclass.GRID_SIZE)
    for pair in np.stack(np.meshgrid(ratios, ratios), axis=-1).reshape(-1, 2):
        values.append(value := pair / (1 + pair.sum()))
        precision = np.linalg.inv(compute_error_covariance(rows, Clusters(indices, value, 5)))
        information = arms.T @ precision @ arms
        residuals = y - arms @ np.linalg.solve(information, arms.T @ precision @ y)
        likelihood = (np.linalg.det(precision) / np.linalg.det(information)) ** 0.5
        likelihood *= (residuals @ precision @ residuals) ** -5
        weights.append((pair.sum() <= 49) * likelihood * value.prod() ** 0.25 * (1 - value.sum()))
    assert_allclose(actual, np.average(values, axis=0, weights=weights), rtol=1e-6)


def test_clusters_rejects_indices_for_another_row_count():
    with pytest.raises(ValueError, match=r"Expected indices of shape \(3,\)"):
        make_clusters(1).compute_cell_indices(jnp.zeros(3, int), 2)
