"""`SIN` on molecules, in Python and on the command line."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cmde_jax import CMDE, SIN, InputError, load
from cmde_jax.cli import main
from cmde_jax.data.simulate import molecules
from tests.estimators.assertions import (
    assert_calibrated,
    assert_width,
    compute_coverage,
    compute_rms,
)
from tests.estimators.studies import ROW_COUNT

pytestmark = pytest.mark.integration
STUDY = molecules(ROW_COUNT, seed=0)
ROWS = np.arange(ROW_COUNT)
OBSERVED_MEANS = STUDY.means[ROWS, STUDY.given]
# Each row's contrast is from its own molecule to one that is absent from the training rows.
UNSEEN_INDICES = np.resize(np.setdiff1d(range(len(STUDY.candidates)), STUDY.given), ROW_COUNT)
CONTRAST = {"T0": STUDY.T, "T1": STUDY.candidates[UNSEEN_INDICES]}
UNSEEN_EFFECTS = STUDY.means[ROWS, UNSEEN_INDICES] - OBSERVED_MEANS


@functools.cache
def fit_molecules(engine, seed):
    """Return a fit with noise drawn from `seed`. Other molecules would change the shapes."""
    y = np.random.default_rng(seed).normal(OBSERVED_MEANS, 0.7)
    return SIN(engine=engine).fit(y, STUDY.T, X=STUDY.X)


def compute_unseen_bounds(engine):
    """Return the bounds of `CONTRAST` under three draws of noise, of shape `(2, 3, ROW_COUNT)`."""
    return np.stack([fit_molecules(engine, s).effect_interval(**CONTRAST) for s in range(3)], 1)


@pytest.mark.parametrize(("engine", "min_ratio"), [("exact", 1.5), ("two_stage", 2.1)])
def test_effects_of_unseen_molecules_beat_zero_with_conservative_intervals(engine, min_ratio):
    """The widths are about 2.2 and 3.0 times calibrated ones, and `min_ratio` pins them there."""
    model = fit_molecules(engine, 0)
    bounds = compute_unseen_bounds(engine)
    errors = bounds.mean(axis=0) - UNSEEN_EFFECTS
    assert compute_rms(errors) < 0.6 * compute_rms(UNSEEN_EFFECTS)
    assert compute_coverage(bounds, UNSEEN_EFFECTS) > 0.9
    assert_width(bounds, errors, min_ratio)
    assert_allclose(model.effect(STUDY.X, **CONTRAST), bounds[:, 0].mean(axis=0), atol=1e-4)
    assert model.effect(STUDY.X[:0], "C", "N").shape == (0,)


@pytest.mark.xfail(raises=AssertionError, strict=True, reason="The 50% intervals cover over 80%.")
@pytest.mark.parametrize("engine", ["exact", "two_stage"])
def test_intervals_of_unseen_molecules_are_calibrated(engine):
    assert_calibrated(compute_unseen_bounds(engine), UNSEEN_EFFECTS)


# The networks of the two-stage engine are in float32.
@pytest.mark.parametrize(("engine", "tolerance"), [("exact", 1e-6), ("two_stage", 1e-5)])
def test_load_preserves_predictions(engine, tolerance, tmp_path):
    model = fit_molecules(engine, 0)
    model.save(tmp_path / "model")
    restored = load(tmp_path / "model")
    assert repr(restored) == repr(model)
    assert_allclose(restored.effects(**CONTRAST), model.effects(**CONTRAST), atol=tolerance)


def test_rank_agrees_with_outcome_and_effect_interval():
    model = fit_molecules("exact", 0)
    X = STUDY.X[:50]
    ranking = model.rank(X, STUDY.candidates, top=2)
    first, second = (ranking[ranking["rank"] == rank] for rank in (1, 2))
    best, second_best = STUDY.candidates[first.candidate], STUDY.candidates[second.candidate]
    assert_allclose(first.outcome, model.outcome(X, best), atol=1e-4)
    expected = model.effect_interval(X, T0=best, T1=second_best)
    assert_allclose([second.gap_lower, second.gap_upper], expected, atol=1e-4)
    assert_allclose(ranking.groupby("unit").chance_best.sum(), 1)
    assert first.chance_best.min() > 0.45


@pytest.mark.parametrize(("lowest", "min_fraction"), [(False, 0.8), (True, 0.7)])
def test_rank_achieves_most_of_the_optimal_gain(lowest, min_fraction):
    ranking = fit_molecules("exact", 0).rank(STUDY.X[:50], STUDY.candidates, top=2, lowest=lowest)
    ranking = ranking if lowest else ranking[ranking["rank"] == 1]
    gains = (-1 if lowest else 1) * (STUDY.means - STUDY.means.mean(axis=1, keepdims=True))[:50]
    assert gains[ranking.unit, ranking.candidate].mean() > min_fraction * gains.max(axis=1).mean()


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("effect", {"T0": "C"}, "T1 is needed"),
        ("effect", {"T0": "C", "T1": ["CC", "CO"]}, "one for each of the 300 rows"),
        ("effect", {"T0": "C", "T1": "nonsense"}, "T1 is 'nonsense'"),
        ("dose_response", {}, "needs doses"),
        ("rank", {"X": None, "candidates": ["C"], "top": 0}, "top must"),
    ],
)
def test_prediction_rejects_invalid_arguments(method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(fit_molecules("exact", 0), method)(**arguments)


@pytest.mark.parametrize(
    ("estimator", "treatments", "message"),
    [
        (SIN(), np.resize(["CCO", "OCC"], ROW_COUNT), "at least two"),
        (SIN(), STUDY.T[1:], "numbers of rows differ"),
        (SIN(engine="fast"), STUDY.T, "'two_stage'"),
        (CMDE(), STUDY.T, "use cmde_jax.SIN"),
    ],
    ids=["one molecule", "row count", "unknown engine", "CMDE"],
)
def test_fit_rejects_invalid_arguments(estimator, treatments, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(STUDY.Y, treatments)


def test_fit_command_skips_a_missing_molecule_and_rejects_an_invalid_one(tmp_path, capsys):
    table = STUDY.X.assign(drug=STUDY.T, y=STUDY.Y)
    table.loc[3, "drug"] = None
    table.to_csv(tmp_path / "data.csv", index=False)
    command = f"fit {tmp_path}/data.csv --treatment drug --treatment-kind smiles --outcome y --out"
    assert main([*command.split(), f"{tmp_path}/out", "--control", STUDY.candidates[5]]) == 0
    effects = pd.read_csv(tmp_path / "out/effects.csv").effect
    truth = OBSERVED_MEANS - STUDY.means[:, 5]
    assert effects.isna().tolist() == (ROWS == 3).tolist()
    assert compute_rms((effects - truth).dropna()) < 0.4 * compute_rms(truth)

    table.loc[8, "drug"] = "C1CC"
    table.to_csv(tmp_path / "data.csv", index=False)
    assert main([*command.split(), f"{tmp_path}/failed"]) == 2
    assert "Row 9 of column 'drug'" in capsys.readouterr().err
