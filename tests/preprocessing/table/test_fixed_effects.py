"""Adjustment for categorical columns with many levels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal

from cmde_jax import InputError
from tests.preprocessing.studies import read_inputs
from tests.problems import seeds


@given(seeds)
def test_fixed_effects_match_regression_on_all_indicators(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(100, size=(2, 1000))
    u = rng.normal(size=(2, 100))
    a = rng.normal(size=1000)
    confounder = u[0, codes[0]] + u[1, codes[1]]
    t = rng.normal(confounder + a) > 0
    y = rng.normal(2 * confounder + a + t)
    x, w = pd.DataFrame({"a": a, "store": codes[0]}), pd.DataFrame({"seller": codes[1]})
    study = read_inputs(y, t, x.astype({"store": "category"}), w.astype("category"))
    assert study.inputs.matrix.shape[1] < 30
    actual = np.linalg.lstsq(np.column_stack([t, np.ones(1000), study.inputs.matrix]), y)[0][0]
    expected = np.linalg.lstsq(np.column_stack([t, a, *np.eye(100)[codes]]), y)[0][0]
    assert actual == pytest.approx(expected, abs=0.01)


def test_decode_many_levels_recovers_thousands_of_levels():
    codes = np.arange(60_000) % 20_000
    x = {"postcode": [f"zone {code}" for code in codes]}
    rng = np.random.default_rng(0)
    study = read_inputs(rng.normal(size=60_000), rng.integers(2, size=60_000), x)
    levels = np.array(study.encoder.columns[0].all_levels)
    assert study.inputs.matrix.shape[1] == 2
    assert_array_equal(
        levels[study.encoder.decode_many_levels(study.inputs.matrix)["postcode"]], x["postcode"]
    )


def test_fixed_effects_require_groups_if_treatment_is_constant_within_levels():
    t = np.arange(300) % 2
    y = np.random.default_rng(0).normal(t)
    schools = [f"school {index % 15 + 15 * arm}" for index, arm in enumerate(t)]
    with pytest.raises(
        InputError, match=r"never varies within a level of column 'school'.*groups="
    ):
        read_inputs(y, t, {"school": schools})
    assert read_inputs(y, t, {"school": schools}, groups=schools).inputs.matrix.shape[1] == 30
