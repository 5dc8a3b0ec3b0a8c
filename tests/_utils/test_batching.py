"""Padding and batching of rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cmde_jax._utils.batching import map_padded_batches, round_down_size, round_up_size


@given(st.integers(10, 10**7))
def test_rounded_sizes_bracket_row_count_within_one_eighth(row_count):
    lower = round_down_size(row_count)
    upper = round_up_size(row_count)
    assert 0.875 * row_count < lower <= row_count < upper <= 1.125 * row_count
    assert round_up_size(lower) == upper


@pytest.mark.parametrize("row_count", [0, 3, 4, 9])
def test_map_padded_batches_uses_one_shape_and_drops_padding(row_count):
    def sum_rows(batch):
        assert batch.shape == (4, 2)
        return {"sum": batch.sum(axis=1)}

    x = np.arange(2.0 * row_count).reshape(row_count, 2)
    assert_array_equal(map_padded_batches(sum_rows, x, 4)["sum"], x.sum(axis=1), strict=True)
