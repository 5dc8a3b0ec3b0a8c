"""The `cmde predict` command."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.cli.helpers import assert_command_is_rejected, assert_command_succeeds


@pytest.fixture(scope="module")
def stata_directory(tmp_path_factory):
    """Return a directory with a fit to a Stata file in `out`, and its rows in other formats."""
    directory = tmp_path_factory.mktemp("stata")
    rng = np.random.default_rng(0)
    arms = np.arange(60) % 2
    ages = np.minimum(rng.integers(20, 110, 60), 89)
    outcomes = rng.normal(size=60).round(2) + 3 * arms * (ages % 3)
    table = pd.DataFrame({"t": arms, "y": outcomes, "age": ages, "category": ages % 3})
    labels = {
        "t": {0: "placebo", 1: "drug"},
        "age": {89: "89+"},
        "category": dict(enumerate("abc")),
    }
    table.to_stata(directory / "data.dta", write_index=False, value_labels=labels)
    table.to_csv(directory / "codes.csv", index=False)
    table.replace(labels).to_csv(directory / "labels.csv", index=False)
    table[ages == 89].to_stata(directory / "top_coded.dta", write_index=False, value_labels=labels)
    options = "--treatment t --outcome y --no-report --worth 1"
    assert_command_succeeds(f"fit {directory}/data.dta {options} --out {directory}/out")
    return directory


@pytest.mark.integration
def test_fit_reports_stata_labels(stata_directory):
    assert set(pd.read_csv(stata_directory / "out/effects.csv").best_arm) <= {"placebo", "drug"}
    [contrast] = json.loads((stata_directory / "out/summary.json").read_text("utf-8"))["contrasts"]
    assert (contrast["treatment"], contrast["control"]) == ("drug", "placebo")


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "min_age"), [("codes.csv", 0), ("labels.csv", 0), ("top_coded.dta", 89)]
)
def test_predict_accepts_codes_or_labels(stata_directory, name, min_age, tmp_path, monkeypatch):
    monkeypatch.chdir(stata_directory)
    assert_command_succeeds(f"predict out {name} --out {tmp_path}/effects.csv")
    expected = pd.read_csv("out/effects.csv").effect[pd.read_csv("codes.csv").age >= min_age]
    assert_allclose(pd.read_csv(tmp_path / "effects.csv").effect, expected, atol=1e-4)


@pytest.mark.integration
def test_predict_rejects_control_for_discrete_arms(stata_directory, monkeypatch):
    monkeypatch.chdir(stata_directory)
    assert_command_is_rejected("predict out codes.csv --control 0 --out new", "doses or molecules")


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (". data.csv --out new", "no model"),
        ("out data.csv --out existing.csv", "already exists"),
        ("out data.csv --out data.csv --overwrite", "is an input"),
        ("out data.csv --out out --overwrite", "is a directory"),
    ],
)
def test_predict_rejects_invalid_arguments(arguments, message, tmp_path):
    (tmp_path / "existing.csv").touch()
    assert_command_is_rejected(f"predict {arguments}", message)
