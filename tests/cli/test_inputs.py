"""The values that `cmde fit` and `cmde predict` pass to the estimator, for each file format."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cmde_jax import CMDE, InputError
from cmde_jax.cli import main
from cmde_jax.cli.inputs import InputFile
from cmde_jax.cli.parser import parse_arguments
from cmde_jax.preprocessing.column_types import is_categorical
from cmde_jax.preprocessing.parsing import to_numbers
from cmde_jax.preprocessing.table.encoder import TableEncoder

RNG = np.random.default_rng(0)
ARMS = np.arange(60) % 2
AGES = np.minimum(RNG.integers(20, 110, 60), 89)
TABLE = pd.DataFrame({"t": ARMS, "y": RNG.normal(size=60).round(2), "age": AGES})
EVENTS = (TABLE.y > 0).astype(int)


class FitCalledError(Exception):
    """Raised by a stub of `CMDE.fit`, with the arguments that it received."""


@pytest.fixture
def get_fit_arguments(monkeypatch, tmp_path):
    def raise_arguments(estimator, Y, T, **arguments):
        raise FitCalledError({"Y": Y, "T": T, "control": estimator.control, **arguments})

    def get_arguments(path, *options):
        with pytest.raises(FitCalledError) as error:
            run_fit(path, tmp_path / "out", *options)
        return error.value.args[0]

    monkeypatch.setattr(CMDE, "fit", raise_arguments)
    return get_arguments


def run_fit(path, output_directory, *options):
    columns = ["--treatment", "t", "--outcome", "y", "--no-report"]
    return main(["fit", str(path), *columns, "--out", str(output_directory), *options])


def read_file(directory, text):
    path = directory / "data.csv"
    path.write_text(text, "utf-8")
    return InputFile(parse_arguments(["predict", "model.npz", str(path), "--out", "out.csv"]))


def write_stata(directory, table, **value_labels):
    table.to_stata(directory / "data.dta", write_index=False, value_labels=value_labels)
    return directory / "data.dta"


def test_find_column_ignores_case_and_surrounding_spaces(tmp_path):
    assert read_file(tmp_path, "Age,sex\n30,1\n40,0\n").find_column(" age") == "Age"


def test_fit_requires_decimal_for_ambiguous_file(get_fit_arguments, tmp_path, capsys):
    path = tmp_path / "data.csv"
    path.write_text("t;y\n" + "0;2.500\n1;1.204\n" * 6, "utf-8")
    assert run_fit(path, tmp_path / "out") == 2
    assert "--decimal" in capsys.readouterr().err
    assert get_fit_arguments(path, "--decimal", ",")["Y"][:2].tolist() == [2500, 1204]
    assert get_fit_arguments(path, "--decimal", ".")["Y"][:2].tolist() == [2.5, 1.204]


def test_fit_requires_positive_label_for_text_outcome(get_fit_arguments, tmp_path, capsys):
    path = tmp_path / "data.csv"
    TABLE.assign(y=np.where(EVENTS, "dead", "alive")).to_csv(path, index=False)
    assert run_fit(path, tmp_path / "out") == 2
    assert "'alive', 'dead'" in capsys.readouterr().err
    assert_array_equal(get_fit_arguments(path, "--positive-label", "dead")["Y"], EVENTS)


@pytest.mark.parametrize(
    ("codes", "labels", "options", "expected"),
    [
        (EVENTS, {0: "Alive", 1: "Dead"}, [], EVENTS),
        (EVENTS, {0: "Alive", 1: "Dead"}, ["--positive-label", "alive"], 1 - EVENTS),
        (EVENTS, {0: "Alive", 1: "Dead"}, ["--positive-label", "0"], 1 - EVENTS),
        (2 - EVENTS, {1: "Yes", 2: "No"}, [], EVENTS),
        (AGES % 3, {0: "low", 1: "middle", 2: "high"}, [], AGES % 3),
        (2 - EVENTS, {1: "1. Yes", 2: "2. No"}, [], EVENTS),
        (EVENTS, {0: "Accepted", 1: "Refused"}, [], EVENTS),
        (AGES % 3, {0: "Improved", 1: "Stable", 2: "Declined"}, [], AGES % 3),
        (np.r_[-99, AGES[1:]], {-99: "No follow-up"}, [], AGES[1:]),
        (np.r_[-9, AGES[1:]], {-9: "-9. Refused"}, [], AGES[1:]),
        (np.r_[999, AGES[1:]], {999: "Top-coded"}, [], np.r_[999, AGES[1:]]),
        (AGES, {89: "Refused"}, [], AGES[AGES != 89]),
        (np.r_[9, 2 - EVENTS[1:]], {1: "Yes", 2: "No", 9: "Don't know"}, [], EVENTS[1:]),
    ],
)
def test_fit_reads_labelled_outcome(codes, labels, options, expected, get_fit_arguments, tmp_path):
    path = write_stata(tmp_path, TABLE.assign(y=codes), y=labels)
    assert_array_equal(get_fit_arguments(path, *options)["Y"], expected)


def test_fit_keeps_top_code_numeric_and_duplicate_labels_distinct(get_fit_arguments, tmp_path):
    labels = {"age": {89: "89 or older"}, "category": {0: "no", 1: "other", 2: "other"}}
    path = write_stata(tmp_path, TABLE.assign(category=AGES % 3), **labels)
    X = get_fit_arguments(path)["X"]
    assert_array_equal(to_numbers(X.age, "age"), AGES)
    assert is_categorical(X.category)
    assert set(X.category) == {"no", "other (1)", "other (2)"}


@pytest.mark.parametrize(
    ("options", "control"),
    [([], "placebo"), (["--control", "1"], "drug"), (["--control", "drug"], "drug")],
)
def test_fit_accepts_code_or_label_as_arm(options, control, get_fit_arguments, tmp_path):
    path = write_stata(tmp_path, TABLE, t={0: "placebo", 1: "drug"})
    propensities = ["--propensity", "0=0.4", "--propensity", "drug=0.6"]
    arguments = get_fit_arguments(path, *options, *propensities, "--cost", "1=2")
    assert arguments["control"] == control
    assert arguments["propensity"] == {"placebo": 0.4, "drug": 0.6}
    assert arguments["T"][:2].tolist() == ["placebo", "drug"]


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        ("a;x\n0,5;807\n0,1;700\n", "a;x\n1;1.204\n", 1204),
        ("a;x\n0,5;807\n0,1;700\n", "a,x\n0.5,1.204\n", 1.204),
        ("a;x\n0,5;807\n0,1;700\n", "a,x\n1,1.204\n", None),
        ("a,x\n0.5,807\n0.1,700\n", "a,x\n1,1.204\n", 1.204),
        ("a,x\n0.5,807\n0.1,700\n", "a;x\n0,5;1.204\n", 1204),
        ("a,x\n0.5,807\n0.1,700\n", "a;x\n1;1.204\n", None),
        ("a\tx\n0.5\t807\n0.1\t700\n", "a\tx\n1\t1.204\n", 1.204),
    ],
)
def test_prediction_values_use_own_format_or_that_of_training(training, new, expected, tmp_path):
    file = read_file(tmp_path, training)
    encoder = TableEncoder.fit(file.get_training_values(["a", "x"], []), ("a", "x"), True)
    arguments = (encoder, None, file.describe_format())
    new_file = read_file(tmp_path, new)
    if expected is None:
        with pytest.raises(InputError, match="--decimal"):
            new_file.get_prediction_values(*arguments)
    else:
        assert encoder.read(new_file.get_prediction_values(*arguments)).values[1] == expected


@pytest.mark.parametrize("labels", [{1: "Treatment", 2: "Control"}, {1: "1. Yes", 2: "2. No"}])
def test_fit_selects_default_control_by_label(labels, get_fit_arguments, tmp_path):
    path = write_stata(tmp_path, TABLE.assign(t=ARMS + 1), t=labels)
    assert get_fit_arguments(path)["control"] == labels[2]
