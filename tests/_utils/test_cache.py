"""The cache of the last result."""

import itertools
import pickle

import numpy as np

from cmde_jax._utils.cache import LastResultCache


def test_cache_recomputes_after_a_change_in_place_or_a_pickle():
    cache = LastResultCache()
    array = np.zeros(3)
    compute = itertools.count().__next__
    assert cache.get_or_compute(array, compute) == cache.get_or_compute(array.copy(), compute) == 0
    array[0] = 1
    assert cache.get_or_compute(array, compute) == 1
    assert pickle.loads(pickle.dumps(cache)).get_or_compute(array, compute) == 2
