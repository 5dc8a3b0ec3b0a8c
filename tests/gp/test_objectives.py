"""The hand-written gradient of the evidence against automatic differentiation."""

import jax
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from cmde_jax.gp import negative_log_evidence
from tests.gp.test_exact import compute_dense_covariance
from tests.problems import make_observations, make_prior

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.integration
def test_negative_log_evidence_and_gradient_match_autodiff():
    prior = make_prior(1)
    observed = make_observations(1)

    def compute_reference(prior, observed):
        covariance = compute_dense_covariance(prior, observed)
        return -jax.scipy.stats.multivariate_normal.logpdf(observed.y, 0 * observed.y, covariance)

    def compute_value_and_gradient(objective):
        def loss_fn(prior, y, noise):
            return objective(prior, observed.replace(y=y, noise=noise))

        return jax.jit(jax.value_and_grad(loss_fn, (0, 1, 2)))(prior, observed.y, observed.noise)

    value, gradient = compute_value_and_gradient(negative_log_evidence)
    distribution = multivariate_normal(cov=compute_dense_covariance(prior, observed))
    assert_allclose(-value, distribution.logpdf(observed.y))
    _, expected = compute_value_and_gradient(compute_reference)
    jax.tree.map(lambda *leaves: assert_allclose(*leaves, atol=1e-8), gradient, expected)
