"""The training objectives."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.data import take
from cmde_jax.ensemble import Batch, anchored_ntk, anchored_readout, paper_risk
from tests.ensemble.problems import make_ensemble, make_full_batch
from tests.problems import make_observations

pytestmark = pytest.mark.usefixtures("float64")


def test_paper_risk_matches_equation_28():
    ensemble = make_ensemble()
    observed = make_observations(0)
    outputs = np.asarray(ensemble.samples(observed.x))
    rows = range(20)
    t = np.asarray(observed.t)
    factual, counterfactual = outputs[:, rows, t], outputs[:, rows, 1 - t]
    expected = np.mean((observed.y - factual.mean(0)) ** 2) + counterfactual.var(0, ddof=1).mean()
    assert_allclose(jax.jit(paper_risk)(ensemble, make_full_batch(observed)), expected)


def test_anchored_readout_minibatches_average_to_full_batch():
    ensemble = make_ensemble()
    observed = make_observations(0)
    # The weights differ from their anchors, so that the penalty is not zero.
    ensemble = ensemble.replace(weights=ensemble.start.replace(readout=ensemble.start.readout / 2))
    batches = [Batch(take(observed, rows), rows, 20) for rows in np.arange(20).reshape(10, 2).T]
    compute_loss = jax.jit(anchored_readout)
    actual = np.mean([compute_loss(ensemble, batch) for batch in batches])
    assert_allclose(actual, compute_loss(ensemble, make_full_batch(observed)))


def test_anchored_ntk_rejects_ensemble_without_offsets():
    with pytest.raises(ValueError, match="ntk=True"):
        anchored_ntk(make_ensemble(), make_full_batch(make_observations(0)))
