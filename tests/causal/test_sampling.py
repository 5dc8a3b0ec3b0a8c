"""The sampling design."""

import itertools

import numpy as np
import pandas as pd
from hypothesis import given

from cmde_jax.causal.sampling import SamplingDesign
from tests.problems import seeds


@given(seeds)
def test_assign_folds_keeps_clusters_whole_and_stratifies_by_arm(seed):
    rng = np.random.default_rng(seed)
    groups = pd.factorize(rng.integers(30, size=300))[0]
    t = (groups < 6).astype(int)
    folds = SamplingDesign(np.ones(300), groups).assign_folds(t, 3, rng)
    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    for fold, arm in itertools.product(range(3), range(2)):
        assert len(set(groups[(folds == fold) & (t == arm)])) == (8, 2)[arm]


def test_effective_weights_sum_to_at_most_the_effective_row_count():
    assert np.all(SamplingDesign(np.ones(4)).effective_weights == 1)
    weights = np.array([0.2, 0.2, 0.6, 3.0])
    effective = SamplingDesign(weights).effective_weights
    assert np.allclose(effective / effective.sum(), weights / weights.sum())
    assert 1 < effective.sum() < weights.sum() ** 2 / np.sum(weights**2)
