"""The grid of factors of continuous, discrete and constant columns."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from cmde_jax.models.atoms import BIN_COUNT, create_atoms
from cmde_jax.prior.units import Shape

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.lognormal(size=4800), RNG.integers(2, size=4800), RNG.poisson(1, 4800)])
ATOMS = create_atoms(X, 4)


def test_create_atoms_places_steps_at_quantiles_or_between_values():
    assert_array_equal(np.bincount(np.searchsorted(ATOMS.edges[0], X[:, 0])), 4800 / BIN_COUNT)
    assert_array_equal(ATOMS.edges[2, :3], [0.5, 1.5, 2.5])
    assert_array_equal(ATOMS.centres[2, :3], [0, 1, 2])


def test_create_atoms_offers_only_the_shapes_that_a_column_can_distinguish():
    assert set(ATOMS.factors.shapes[1][ATOMS.is_valid[1]]) == {Shape.LINE, Shape.STEP}
    assert not ATOMS.is_valid[3].any()


def test_atoms_of_each_shape_have_a_total_probability_of_one():
    shapes = ATOMS.factors.shapes[2][ATOMS.is_valid[2]]
    assert_allclose(np.bincount(shapes, np.exp(ATOMS.log_probabilities[2, shapes]))[1:], 1)
