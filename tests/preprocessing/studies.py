"""A small dataset, and helpers that run all of preprocessing on it.

Equal encoded arrays imply equal fits, so these tests never need to fit an estimator.
"""

from numpy.testing import assert_array_equal

from cmde_jax.causal.study import read_study
from cmde_jax.data.simulate import clinic
from cmde_jax.preprocessing.arguments import FitArguments

X, T, Y, _ = clinic(60, seed=0)


def read_inputs(*arguments, control=None, **options):
    """Return the `Study` of the arguments of `fit`."""
    return read_study(FitArguments(*arguments, **options), control)


def read_clinic(Y=Y, T=T, X=X, control=None):
    """Return the `Study` of the clinic dataset, with any of its arguments replaced."""
    return read_inputs(Y, T, X, control=control)


def assert_arrays_equal(actual, expected):
    assert_array_equal(actual.inputs.matrix, expected.inputs.matrix)
    for name in ("t", "y"):
        assert_array_equal(getattr(actual, name), getattr(expected, name))
