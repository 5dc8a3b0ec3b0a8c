"""With two treatments, the two training stages of a Robinson network are the R-learner."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit

from cmde_jax.data import Dataset, take
from cmde_jax.prior import Dense
from cmde_jax.structured import (
    Networks,
    Roles,
    Schedule,
    fit_effects,
    fit_mean,
    init_robinson,
    outputs,
)
from tests.estimators.assertions import compute_rms


@pytest.mark.integration
def test_fit_effects_recovers_the_effect_and_the_propensity_of_two_treatments():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 1))
    treatments = jnp.array([[-1.0], [1.0]])
    propensity = expit(x[:, 0])
    effect = 1 + x[:, 0] / 2
    t = rng.binomial(1, propensity)
    y = rng.normal(3 * x[:, 0] + t * effect, 0.2)
    data = Dataset(*map(jnp.asarray, (x, t, y)))
    key = jax.random.key(0)
    training, validation = take(data, slice(1600)), take(data, slice(1600, None))
    smooth, linear = Dense("gelu", width=16), Dense(depth=0)
    networks = Networks(Roles(smooth, smooth, linear, smooth), columns=1, size=2)
    schedule = Schedule(optax.adam(0.03), 600, patience=600, repeats=2)

    initial = init_robinson(key, networks, training.x, treatments, members=2)
    first_stage, _ = fit_mean(key, initial, training, validation, schedule)
    model, _ = fit_effects(key, first_stage, treatments, training, validation, schedule)
    assert_array_equal(*(jax.tree.leaves(stage.weights.m)[0] for stage in (first_stage, model)))
    control, treated = (model.samples(jnp.column_stack([x, np.full(2000, v)])) for v in (-1.0, 1.0))
    assert compute_rms(np.asarray(treated - control)[..., 0] - effect) < 0.15

    # `e(x)` is the mean of `h(T)` given `x`, so it interpolates the two `h` by the propensity.
    weights = take(model.weights, 0)
    h = np.asarray(outputs(linear, weights.h, treatments))
    e = np.asarray(outputs(smooth, weights.e, data.x))
    assert compute_rms((e - h[0]) @ (h[1] - h[0]) / np.sum((h[1] - h[0]) ** 2) - propensity) < 0.08
