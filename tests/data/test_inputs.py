"""Named groups of input columns."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cmde_jax.data.inputs import Inputs

NAMES = ("confounders", "covariates", "blocks/1", "blocks/10")
INPUTS = Inputs.from_arrays({name: np.full((2, 2), index) for index, name in enumerate(NAMES)})


def test_getitem_selects_groups_by_name_or_by_prefix():
    assert INPUTS["covariates"][0].tolist() == [1, 1]
    assert INPUTS["blocks/1"][0].tolist() == [2, 2]
    assert INPUTS["blocks"][0].tolist() == [2, 2, 3, 3]
    assert INPUTS["confounders", "covariates", "absent"][0].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("names", ["absent", "block", ("confounders", "blocks")])
def test_getitem_rejects_absent_or_separated_groups(names):
    with pytest.raises(KeyError, match="Expected adjacent groups"):
        INPUTS[names]


def test_insert_reverses_drop():
    units = INPUTS.drop("confounders")
    restored = units.insert(before={"confounders": INPUTS["confounders"]})
    assert np.shares_memory(units.matrix, INPUTS.matrix)
    assert restored.layout == INPUTS.layout
    assert_array_equal(restored.matrix, INPUTS.matrix)
