"""The renewal of the dictionary, and the prior mass of its units."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cmde_jax.data import take
from cmde_jax.inference.sampler.dictionary import (
    Candidates,
    concatenate_candidates,
    update_dictionary,
)
from cmde_jax.models.arms import ArmHyperprior
from cmde_jax.models.config import UnitConfig, WideConfig
from cmde_jax.models.unit_prior import Side


def create_lines(*columns, side=Side.BASELINE):
    return Candidates.create_lines(np.array(columns).reshape(len(columns), -1), side)


def test_label_duplicates_ignores_the_order_of_factors_but_not_the_side():
    contrast = create_lines((1, 2), side=Side.CONTRAST)
    units = concatenate_candidates(create_lines((1, 2), (1, 3), (2, 1)), contrast)
    assert_array_equal(units.label_duplicates(), [0, 1, 0, 3])


def test_update_dictionary_keeps_active_units_then_new_ones_then_frequent_ones():
    dictionary = concatenate_candidates(Candidates.create_empty(1), create_lines(1, 2, 3, 4))
    history = np.array([[[2, 2], [3, 2]], [[4, 0], [0, 4]]])
    renewed, slots = update_dictionary(dictionary, history, create_lines(7, 4, 8))
    assert_array_equal(renewed.factors.columns[:, 0], [0, 4, 7, 8, 2])
    jax.tree.map(assert_array_equal, take(renewed, slots), take(dictionary, history[-1]))


def test_compute_tokens_shares_the_mass_of_a_unit_among_its_refinements():
    x = np.random.default_rng(0).normal(size=(200, 3))
    hyperprior = ArmHyperprior.from_covariates(x, [], np.full(2, 0.5), UnitConfig(), WideConfig())
    copies = create_lines((0, 1), (0, 1), (0, 1))
    knots = np.array([[0.0], [0.1], [-1.0]]) * [1, 0, 0]
    copies = copies._replace(factors=copies.factors.replace(knots=knots))
    masses = np.exp(copies.compute_tokens(hyperprior).log_probabilities)
    assert masses.sum() == pytest.approx(2)  # The two orderings of its factors.
    assert np.exp(
        create_lines((1, 1)).compute_tokens(hyperprior).log_probabilities
    ) == pytest.approx(1)
