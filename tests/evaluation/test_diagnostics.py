"""The bound on omitted-variable bias, against its closed form."""

import numpy as np
from numpy.testing import assert_allclose

from cmde_jax.evaluation.diagnostics import OmittedVariableBias
from tests.evaluation.trials import simulate_held_out


def test_find_robustness_value_matches_its_closed_form():
    held_out, scores = simulate_held_out(0, row_count=2000)
    bias = OmittedVariableBias.from_scores(scores, 1, held_out.study.sampling)
    ratio = bias.effect / bias.bias
    value = bias.find_robustness_value(0)
    assert_allclose(value, (np.sqrt(ratio**4 + 4 * ratio**2) - ratio**2) / 2)
    assert 0 < bias.find_robustness_value(1.96) < value
