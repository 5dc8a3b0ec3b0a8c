"""The names of the linear layers, on which saved files and random initial weights depend."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cmde_jax.prior import Dense, Product, layers


class SavedNetwork(nn.Module):
    """Layers with the names and shapes that a saved file has for `ARCHITECTURE`."""

    @nn.compact
    def __call__(self):
        for index, shape in enumerate([(4, 3), (2, 5), (2, 3)]):
            layers.Linear(shape[0], name=f"_Linear_{index}")(jax.numpy.zeros(shape[1]))


ARCHITECTURE = Product((Dense(width=4), Dense(depth=0)), width=2)


@pytest.mark.parametrize("class_name", ["Linear", "Renamed"])
def test_parameter_keys_and_values_do_not_depend_on_class_name(monkeypatch, class_name):
    key = jax.random.key(0)
    expected = jax.jit(SavedNetwork().init)(key)
    monkeypatch.setattr(layers, "Linear", type(class_name, (layers.Linear,), {}))
    actual = jax.jit(ARCHITECTURE.network().init)(key, np.zeros(2, np.float32))
    assert list(actual["params"]) == ["_Linear_0", "_Linear_1", "_Linear_2"]
    jax.tree.map(assert_array_equal, actual, expected)
