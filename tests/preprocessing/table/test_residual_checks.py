"""Detection of integer codes, and of free text that confounds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cmde_jax import InputError, InputWarning
from tests.preprocessing.studies import read_inputs

RNG = np.random.default_rng(0)
T = RNG.permutation(300) % 2
Y = T + RNG.normal(size=300)
WORDS = ["the", "patient", "was", "seen", "today", "reports", "mild", "pain", "at", "home", "sleep"]


def generate_notes(phrases):
    rng = np.random.default_rng(1)
    return [" ".join([*rng.choice(WORDS, 6), phrase]) for phrase in phrases]


@pytest.mark.parametrize(
    ("name", "baseline", "is_code"),
    [
        ("store", lambda codes, shocks: 2 * shocks[codes], True),
        ("store_id", lambda codes, shocks: 0, True),
        ("lines_of_code", lambda codes, shocks: 0, False),
        ("age", lambda codes, shocks: (codes / 10) ** 2 + 20 * (codes > 65), False),
    ],
)
def test_convert_integer_codes_uses_name_or_residuals(name, baseline, is_code):
    rng = np.random.default_rng(0)
    codes = rng.integers(150, size=300)
    other = rng.normal(size=300)
    y = Y + 5 * other + baseline(codes, rng.normal(size=150))
    study = read_inputs(y, T, {name: codes, "other": other})
    assert bool(study.encoder.decode_many_levels(study.inputs.matrix)) == is_code
    assert_array_equal(
        study.encoder.transform({name: codes.astype(str), "other": other}), study.inputs.matrix
    )


def test_convert_integer_codes_ignores_codes_that_do_not_repeat():
    study = read_inputs(Y, T, {"zip": RNG.integers(10_000, 99_999, 300)})
    assert study.inputs.matrix.shape[1] == 1


@pytest.mark.parametrize(
    ("signal", "role"), [(T ^ (np.arange(300) % 4 == 0), "treatment"), (Y - T > 0, "outcome")]
)
def test_validate_free_text_rejects_predictive_words(signal, role):
    with pytest.raises(InputError, match=rf"'column' is free text.*predict the {role}"):
        read_inputs(Y, T, {"column": generate_notes(np.where(signal, "severe", "stable"))})


def test_validate_free_text_accepts_unrelated_words():
    with pytest.warns(InputWarning, match="'column' is left out"):
        assert read_inputs(Y, T, {"column": generate_notes(["today"] * 300)}).encoder.columns == ()
