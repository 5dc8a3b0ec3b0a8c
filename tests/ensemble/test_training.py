"""The training loop."""

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from cmde_jax.ensemble import History, factual_error, paper_risk, train
from cmde_jax.ensemble.epochs import EarlyStoppingState, TrainState
from tests.ensemble.problems import KEY, make_ensemble
from tests.problems import make_observations

pytestmark = pytest.mark.usefixtures("float64")


def test_train_traces_objective_once_and_updates_mixing():
    trace_count = 0

    def objective(ensemble, batch):
        nonlocal trace_count
        trace_count += 1
        return paper_risk(ensemble, batch)

    options = {"objective": objective, "optimiser": optax.adam(0.03), "epochs": 60, "batch_size": 8}
    for seed in range(2):
        initial = make_ensemble()
        trained, history = train(jax.random.key(seed), initial, make_observations(seed), **options)
        losses = np.asarray(history.training)
        assert losses[-5:].mean() < losses[0] / 3
        assert np.abs(trained.weights.mixing[0] - initial.weights.mixing[0]).max() > 0.05
    assert trace_count == 1


def test_train_with_early_stopping_returns_best_weights():
    observed, validation = make_observations(0), make_observations(1)
    validation = validation.replace(y=validation.y / 3)  # A converged fit overshoots these targets.
    options = {"objective": paper_risk, "optimiser": optax.adam(0.01), "epochs": 300, "patience": 7}
    trained, history = train(KEY, make_ensemble(), observed, validation=validation, **options)
    errors = np.asarray(history.validation)[np.isfinite(history.validation)]
    assert len(errors) == errors.argmin() + 1 + 7 < 300
    assert_allclose(factual_error(trained, validation), errors.min())


def test_training_state_keeps_field_names_of_existing_checkpoints():
    assert EarlyStoppingState._fields == ("learner", "best", "best_error", "waited")
    assert TrainState._fields == ("weights", "optimiser")
    assert History._fields == ("training", "validation")
