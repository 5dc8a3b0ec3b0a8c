"""Balancing weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax.causal.balancing import compute_balancing_weights
from tests.causal.studies import X, make_identification


@pytest.mark.parametrize("target", ["all", "treated", "subset", "new"])
def test_balancing_weights_match_each_arm_to_the_mean_of_the_target(target):
    identification = make_identification()
    study = identification.study
    mask = {"all": np.ones(len(X), bool), "treated": study.t == 1}.get(target, X[:, 0] > 0)
    arguments = (mask / mask.sum(),)
    if target == "new":
        arguments = np.full(mask.sum(), 1 / mask.sum()), study.inputs.take(mask)
    weights = compute_balancing_weights(identification, *arguments)
    assert_allclose(np.bincount(study.t, weights), 1)
    assert_allclose(np.bincount(study.t, weights * X[:, 0]), X[mask, 0].mean(), atol=0.02)
