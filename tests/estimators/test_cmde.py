"""The methods of `CMDE` on a continuous outcome, with both engines."""

import jax
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from cmde_jax import CMDE, InputError
from cmde_jax.data.simulate import clinic
from tests.estimators.assertions import Z_50, Z_95
from tests.estimators.studies import ROW_COUNT, fit_clinic

pytestmark = pytest.mark.filterwarnings("ignore::cmde_jax.errors.OverlapWarning")
X, T, Y, _ = clinic(ROW_COUNT, seed=0)
NEW_X = clinic(280, seed=100).X


@pytest.fixture(params=["exact", "ensemble"])
def estimator(request):
    return fit_clinic(0, request.param)[1]


@pytest.mark.integration
def test_effect_agrees_with_outcomes_for_any_pair_of_arms(estimator):
    effect = estimator.effect(X)
    outcomes = estimator.outcomes(X.set_axis(X.index + 5))
    assert_array_equal(outcomes.index, X.index + 5)
    assert_allclose(outcomes[1] - outcomes[0], effect)
    assert_allclose(estimator.effect(X, T0=1, T1=0), -effect)
    assert_allclose(estimator.effect(X, T0=T, T1=1), effect * (1 - T))


@pytest.mark.integration
def test_ate_agrees_with_summary_and_with_its_interval(estimator):
    assert estimator.ate() == estimator.ate(X) == estimator.summary().ate.item()
    treated = X[T == 1]
    assert estimator.ate(treated) == pytest.approx(np.mean(estimator.ate_interval(treated)))


@pytest.mark.integration
def test_intervals_scale_with_the_normal_quantile_of_alpha(estimator):
    for method in (estimator.effect_interval, estimator.ate_interval):
        width_95, width_50 = (np.ptp(method(X, alpha), axis=0) for alpha in (0.05, 0.5))
        assert_allclose(width_95 / width_50, Z_95 / Z_50, rtol=1e-5)


@pytest.mark.integration
def test_effect_interval_of_one_row_equals_that_in_a_batch(estimator):
    batch = np.array(estimator.effect_interval(NEW_X))
    assert_allclose(estimator.effect_interval(NEW_X.iloc[[277]]), batch[:, [277]], atol=1e-5)
    assert estimator.effect(NEW_X[:0]).shape == (0,)


@pytest.mark.integration
def test_effects_does_not_depend_on_the_batch_size(estimator, monkeypatch):
    rows = NEW_X.set_axis(NEW_X.index + 5)
    arms = np.arange(len(NEW_X)) % 2
    expected = [estimator.effect(rows), *estimator.effect_interval(rows)]
    monkeypatch.setattr("cmde_jax.causal.arm_estimands.BATCH_SIZE", 130)
    table = estimator.effects(rows)
    assert list(table) == ["effect", "lower", "upper"]
    assert_array_equal(table.index, rows.index)
    assert_allclose(table.T, expected, atol=1e-5)
    assert_allclose(estimator.effect(rows, T0=arms, T1=1), expected[0] * (1 - arms), atol=1e-5)


@pytest.mark.integration
def test_predictions_are_recomputed_after_x_is_mutated(estimator):
    rows = NEW_X.copy()
    effect = estimator.effect(rows)
    ate = estimator.ate(rows)
    rows.loc[:, "severity"] += 1
    assert estimator.ate(rows) != ate
    assert np.all(estimator.effect(rows) != effect)


@pytest.mark.integration
def test_fit_and_predict_compile_nothing_for_similar_row_counts(estimator):
    def record_compilation(event, *_, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            compilations.append(details)

    def run_queries(model, row_count):
        model.effects(clinic(row_count, seed=3).X)
        model.ate_interval()

    compilations = []
    study = clinic(ROW_COUNT + 10, seed=2)
    run_queries(estimator, 100)
    jax.monitoring.register_event_duration_secs_listener(record_compilation)
    try:
        run_queries(CMDE(engine=estimator.engine).fit(study.Y, study.T, X=study.X), 777)
        assert compilations == []
        jax.jit(lambda x: x + 1)(1.0)  # A positive control of the listener.
        assert len(compilations) == 1
    finally:
        jax.monitoring.unregister_event_duration_listener(record_compilation)


@pytest.mark.integration
def test_fit_accepts_polars():
    table = pl.DataFrame({name: column.tolist() for name, column in X.items()})
    table = table.with_columns(pl.col("site").cast(pl.Categorical))
    model = CMDE().fit(pl.Series("y", Y), pl.Series("t", T), X=table)
    assert_array_equal(model.effect(table[:, ::-1]), fit_clinic(0, "ensemble")[1].effect(X))


@pytest.mark.integration
def test_clone_copies_the_parameters_and_not_the_fit():
    expected = {"seed": 3, "engine": "auto", "control": 1, "positive_label": None}
    expected |= {"likelihood": "auto", "encoders": None}
    assert clone(CMDE(3, control=1)).get_params() == expected
    with pytest.raises(NotFittedError, match="Call fit"):
        clone(fit_clinic(0, "ensemble")[1]).effect(X)


@pytest.mark.parametrize(
    ("engine", "y", "message"),
    [
        ("fast", Y, "one of 'auto'"),
        ("exact", np.tile(Y, 50), "Use the ensemble"),
        ("auto", np.where(np.median(Y) < Y, "dead", "alive"), "'alive', 'dead'.*positive_label"),
    ],
    ids=["unknown engine", "too many rows for the engine", "text outcome"],
)
def test_fit_rejects_invalid_arguments(engine, y, message):
    with pytest.raises(InputError, match=message):
        CMDE(engine=engine).fit(y, np.resize(T, len(y)))


@pytest.mark.integration
@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("effect", {"T1": 2}, "Use one of 0, 1"),
        ("effect", {"T1": [0, 1]}, "one for each of the 300 rows"),
        ("effect_interval", {"alpha": 95}, "between 0 and 1"),
        ("risk_ratio", {}, "two values"),
        ("ate", {"X": X[:0]}, "no rows"),
    ],
)
def test_prediction_rejects_invalid_arguments(method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(fit_clinic(0, "ensemble")[1], method)(**{"X": X} | arguments)
