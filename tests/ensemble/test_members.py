"""Ensembles of stacked baselearners."""

import jax
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from cmde_jax.data import take
from cmde_jax.ensemble import apply, init_ensemble, mirror
from tests.ensemble.problems import make_ensemble
from tests.problems import make_prior, make_query_rows, seeds

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.integration
@given(seeds)
def test_samples_match_loop_over_members_and_rows(seed):
    prior = make_prior(seed)
    x = make_query_rows()
    ensemble = init_ensemble(jax.random.key(seed), prior, x, members=2)
    members = [take(jax.device_get(ensemble.weights), index) for index in range(2)]
    expected = [[jax.jit(apply)(prior, weights, row)[0] for row in x] for weights in members]
    assert_allclose(ensemble.samples(x), expected, atol=1e-10)


@pytest.mark.integration
def test_mirror_adds_members_with_negated_outputs():
    outputs = np.asarray(mirror(make_ensemble(ntk=True)).samples(make_query_rows()))
    assert np.abs(outputs).min() > 0
    assert_allclose(outputs[:3], -outputs[3:])
