"""The `cmde fit` command."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cmde_jax import load
from cmde_jax.data.simulate import clinic
from tests.cli.helpers import assert_command_is_rejected, assert_command_succeeds

STUDY = clinic(606, seed=0)
TABLE = STUDY.X.assign(arm=pd.Series(STUDY.T).map({0: "none", 1: "drug"}), score=STUDY.Y.round(2))
COLUMNS = "--treatment arm --outcome score --control none"
DOSE_COLUMNS = "--treatment age --treatment-kind dose --outcome score"


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """Return a directory with `data.csv`, the results of its fit in `out`, and `output.txt`."""
    directory = tmp_path_factory.mktemp("study")
    table = TABLE.assign(id=[f"{index:04}" for index in range(606)], effect="text")
    table.loc[:3, "score"] = table.loc[10:11, "arm"] = None
    table.to_csv(directory / "data.csv", index=False)
    output = assert_command_succeeds(f"fit {directory}/data.csv {COLUMNS} --out {directory}/out")
    (directory / "output.txt").write_text(output, "utf-8")
    return directory


@pytest.mark.integration
def test_fit_appends_accurate_effects_to_unchanged_rows(study_directory):
    cells, effects = (
        pd.read_csv(study_directory / name, dtype=str) for name in ("data.csv", "out/effects.csv")
    )
    assert effects.iloc[:, :-3].equals(cells.rename(columns={"effect": "effect_input"}))
    lower, effect, upper = (effects[name].astype(float) for name in ("lower", "effect", "upper"))
    assert all((lower < effect) & (effect < upper))
    assert np.sqrt(np.mean((effect - STUDY.effect) ** 2)) < 0.4 * STUDY.effect.std()


@pytest.mark.integration
def test_fit_reports_average_effect_and_columns(study_directory):
    [contrast] = json.loads((study_directory / "out/summary.json").read_text("utf-8"))["contrasts"]
    assert (contrast["treatment"], contrast["control"]) == ("drug", "none")
    assert contrast["lower"] < STUDY.effect.mean() < contrast["upper"] < contrast["lower"] + 2
    output = (study_directory / "output.txt").read_text("utf-8")
    assert "6 rows (4 with no outcome, 2 with no treatment)" in output
    assert "Covariates: age, severity, smoker, site.\nNot used: id, effect." in output
    assert "'id' is left out" in output
    assert "arm = drug raises score" in (study_directory / "out/report.html").read_text("utf-8")


@pytest.mark.integration
def test_fit_saves_model_that_reproduces_effects(study_directory, tmp_path):
    STUDY.X.iloc[:5, ::-1].to_csv(tmp_path / "new.csv", index=False)
    command = f"predict {study_directory}/out {tmp_path}/new.csv --out {tmp_path}/effects.csv"
    assert_command_succeeds(command)
    expected = pd.read_csv(study_directory / "out/effects.csv").iloc[:5, -3:]
    assert_allclose(pd.read_csv(tmp_path / "effects.csv").iloc[:, -3:], expected, atol=1e-8)


@pytest.mark.integration
def test_fit_uses_study_design_and_goal(tmp_path):
    table = TABLE.assign(w=1 + TABLE.smoker, ward=TABLE.index // 2, p=0.5)
    table.loc[:5, "w"] = 0
    table.to_csv(tmp_path / "data.csv", index=False)
    options = "--confounders site --weights w --groups ward --propensity p --budget 0.25"
    command = f"fit {tmp_path}/data.csv {COLUMNS} {options} --no-report --out {tmp_path}"
    output = assert_command_succeeds(command)
    assert "6 of weight 0).\nCovariates: age, severity, smoker.\nAveraged over: site." in output
    assert not (tmp_path / "report.html").exists()
    sampling = load(tmp_path / "model.npz").model_.study.sampling
    assert (len(set(sampling.weights)), sampling.groups.max() + 1) == (2, 300)
    assert (sampling.propensities == 0.5).all()
    is_treated = pd.read_csv(tmp_path / "effects.csv").best_arm == "drug"
    assert 0.245 < table.w[is_treated].sum() / table.w.sum() <= 0.25


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"data.csv {COLUMNS} --out out", "already exists"),
        (f"data.csv {COLUMNS} --out data.csv", "not a writable directory"),
        (f"absent.csv {COLUMNS} --out new", "absent.csv"),
        (f"out/model.npz {COLUMNS} --out new", "cannot be read"),
        (f"data.csv {COLUMNS} --covariates aeg --out new", "Did you mean 'age'"),
        (f"data.csv {COLUMNS} --covariates age,score --out new", "'score' is the outcome"),
        (f"data.csv {COLUMNS} --seed -1 --out new", "seed"),
        ("data.csv --treatment arm --outcome site --out new", "'site' should hold numbers"),
        ("data.csv --treatment arm --outcome score --out new", "one of 'drug', 'none'"),
        (f"data.csv {COLUMNS} --cost pill=2 --out new", "not an arm"),
        (f"data.csv {COLUMNS} --cost 1 --cost drug=2 --out new", "once per arm as ARM=VALUE"),
        (f"data.csv {COLUMNS} --confounders arm --out new", "both the treatment and"),
        (f"data.csv {DOSE_COLUMNS} --groups site --out new", "--groups needs --treatment-kind"),
        (f"data.csv {DOSE_COLUMNS} --worth 0 --out new", "--worth needs --treatment-kind"),
    ],
)
def test_fit_rejects_invalid_arguments(arguments, message):
    assert_command_is_rejected(f"fit {arguments}", message)
