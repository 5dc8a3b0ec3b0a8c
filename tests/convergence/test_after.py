"""The check after training passes for the correct prior, and fails for a wrong one."""

import jax
import pytest

from cmde_jax.convergence import READOUT, posterior_convergence
from tests.convergence.test_before import make_erf_prior
from tests.problems import make_observations, make_query_rows


@pytest.mark.integration
@pytest.mark.usefixtures("float64", "lenient_ranks", "stax")
@pytest.mark.parametrize(
    ("changes", "expected"), [({}, True), ({"treated": 0.2}, False), ({"weight_std": 1.4}, False)]
)
def test_posterior_convergence_detects_wrong_prior(changes, expected):
    problem = make_erf_prior(**changes), make_observations(0), 2 * make_query_rows()
    options = {"method": READOUT, "widths": [64], "members": [32], "reference": make_erf_prior()}
    assert posterior_convergence(jax.random.key(0), *problem, **options).passed.item() == expected
