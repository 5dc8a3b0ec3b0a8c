"""The check before training passes for the correct prior, and fails for a wrong one."""

import jax
import pytest

from cmde_jax.convergence import prior_convergence
from cmde_jax.prior import Dense, icm, three_networks
from tests.problems import make_query_rows


def make_erf_prior(treated=0.7, weight_std=1.0):
    return icm(Dense("erf", weight_std=weight_std), three_networks(0.5, treated, 1.0))


@pytest.mark.integration
@pytest.mark.usefixtures("lenient_ranks", "stax")
@pytest.mark.parametrize(
    ("changes", "expected"), [({}, True), ({"treated": 0.9}, False), ({"weight_std": 1.1}, False)]
)
def test_prior_convergence_detects_wrong_prior(changes, expected):
    arguments = jax.random.key(0), make_erf_prior(**changes), make_query_rows()
    table = prior_convergence(*arguments, widths=[8], members=[8192], reference=make_erf_prior())
    assert table.passed.item() == expected
