"""Parsing and validation of the outcome."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cmde_jax import InputError
from cmde_jax.preprocessing.outcome import OutcomeEncoder, parse_outcome
from tests.preprocessing.studies import Y, assert_arrays_equal, read_clinic


@pytest.mark.parametrize(
    ("values", "positive_label"),
    [
        (["dead", "alive", None, "Dead "], "dead"),
        (pd.Categorical(["Dead", "Alive", None, "Dead"]), "dead"),
        (["Yes", "no", "NA", "yes"], None),
        (["no", "yes", "", "no"], "no"),
        (["true", "false", "", "TRUE"], None),
        ([False, True, None, False], False),
        ([1, 2, None, 1], "1"),
        (["1.0", "2.0", "", "1"], 1),
        (np.float32([0.1, 0.2, np.nan, 0.1]), 0.1),
    ],
)
def test_parse_outcome_encodes_positive_label_as_one(values, positive_label):
    assert_array_equal(parse_outcome(pd.Series(values), "y", positive_label), [1, 0, np.nan, 1])


@pytest.mark.parametrize(
    ("values", "positive_label", "message"),
    [
        (["dead", "alive"], None, "'alive', 'dead'.*positive_label=.*--positive-label"),
        (["dead", "alive"], "died", "no value 'died'.*'alive', 'dead'"),
        (["dead", "alive", "lost"], "dead", "3 distinct values"),
        ([1, 2, 3], 1, "3 distinct values"),
    ],
)
def test_outcome_encoder_rejects_missing_or_invalid_label(values, positive_label, message):
    with pytest.raises(InputError, match=message):
        OutcomeEncoder.fit_transform(pd.Series(values), "auto", positive_label)


def test_outcome_encoder_records_positive_label_for_new_rows():
    outcome, _ = OutcomeEncoder.fit_transform(pd.Series(["dead", "alive"]), "auto", "dead")
    assert outcome.likelihood.has_risk_ratio
    assert parse_outcome(pd.Series(["alive"]), "y", outcome.positive_label).tolist() == [0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"Y": np.ma.masked_equal(Y, Y[1])}, "outcome is missing in row 2 "),
        ({"Y": np.r_[Y[:3], np.nan, Y[4:]]}, "outcome is missing in row 4 "),
        ({"Y": np.r_[np.inf, Y[1:]]}, "outcome is infinite in row 1 "),
        ({"Y": np.ones(60)}, "outcome is constant"),
        ({"Y": ["high"] * 30 + ["low"] * 30}, "outcome should hold numbers"),
    ],
)
def test_read_outcome_rejects_invalid_values(arguments, message):
    with pytest.raises(InputError, match=message):
        read_clinic(**arguments)


def test_read_outcome_encodes_any_two_values_as_binary():
    events = np.median(Y) < Y
    assert read_clinic(Y=events).outcome.likelihood.has_risk_ratio
    for coded in (100 * events + 1, np.where(events, "Yes", "no")):
        assert_arrays_equal(read_clinic(Y=coded), read_clinic(Y=events))


def test_outcome_encoder_selects_a_log_link_only_if_allowed():
    counts = pd.Series(np.random.default_rng(0).poisson(2, 200))
    assert OutcomeEncoder.fit_transform(counts, "auto", None)[0].likelihood.name == "gaussian"
    outcome, z = OutcomeEncoder.fit_transform(counts, "auto", None, allow_log_link=True)
    assert (outcome.centre, outcome.likelihood.name) == (0, "negative_binomial")
    assert z / outcome.likelihood.unit == pytest.approx(counts.to_numpy())
