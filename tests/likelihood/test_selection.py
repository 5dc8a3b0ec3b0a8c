"""The automatic choice of a likelihood."""

import jax
import numpy as np
import pytest

from cmde_jax.likelihood import Gaussian, infer_likelihood_name, refine_likelihood
from tests.likelihood.fitting import fit_sites, make_design, make_rows

SIZE = 500
OUTCOMES = {
    "binary": ("probit", lambda rng: rng.integers(2, size=SIZE)),
    "poisson": ("negative_binomial", lambda rng: rng.poisson(1.5, SIZE)),
    "rare_count": ("negative_binomial", lambda rng: rng.poisson(0.3, SIZE)),
    "overdispersed": ("negative_binomial", lambda rng: rng.negative_binomial(0.7, 0.1, SIZE)),
    "likert": ("gaussian", lambda rng: rng.choice(5, SIZE, p=[0.45, 0.25, 0.15, 0.08, 0.07])),
    "rating": ("gaussian", lambda rng: np.minimum(rng.geometric(0.25, SIZE) - 1, 10)),
    "age": ("gaussian", lambda rng: 18 + rng.negative_binomial(3, 0.15, SIZE)),
    "score": ("gaussian", lambda rng: rng.binomial(100, 0.7, SIZE)),
    "dollars": ("gaussian", lambda rng: rng.lognormal(4, 1, SIZE).round()),
    "revenue": (
        "tweedie",
        lambda rng: rng.lognormal(4, 1, SIZE).round() * (rng.random(SIZE) < 0.1),
    ),
    "profit": ("gaussian", lambda rng: rng.normal(size=SIZE) * (rng.random(SIZE) < 0.1)),
}
NOISES = {
    "t_2.5": ("student_t", lambda rng, x, t: rng.standard_t(2.5, SIZE)),
    "t_3": ("student_t", lambda rng, x, t: rng.standard_t(3, SIZE) * (1 + t)),
    "normal": ("gaussian", lambda rng, x, t: rng.normal(size=SIZE)),
    "monotone_scale": ("gaussian", lambda rng, x, t: rng.normal(0, np.exp(x[:, 0]))),
    "symmetric_scale": ("gaussian", lambda rng, x, t: rng.normal(0, 0.5 + np.abs(x[:, 0]))),
    "lognormal": ("gaussian", lambda rng, x, t: rng.lognormal(size=SIZE)),
    "opposite_skews": ("gaussian", lambda rng, x, t: rng.lognormal(size=SIZE) * (2 * t - 1)),
    "responders": ("gaussian", lambda rng, x, t: rng.normal(15 * t * (rng.random(SIZE) < 0.02))),
    "point_mass": (
        "gaussian",
        lambda rng, x, t: rng.standard_t(3, SIZE) * (rng.random(SIZE) < 0.7),
    ),
}


@pytest.mark.parametrize(("expected", "sample"), OUTCOMES.values(), ids=OUTCOMES)
def test_infer_likelihood_name_recognises_the_outcome_type(expected, sample):
    y = sample(np.random.default_rng(0)).astype(float)
    assert infer_likelihood_name(y, allow_log_link=True) == expected


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(("expected", "sample"), NOISES.values(), ids=NOISES)
def test_refine_likelihood_selects_student_t_only_for_symmetric_heavy_tails(expected, sample):
    for seed in range(5):
        rng, x, t = make_design(seed, SIZE)
        y = sample(rng, x, t)
        rows = make_rows(x, t, y, (np.bincount(t, y) / np.bincount(t))[t])
        fitted, _ = fit_sites(Gaussian(np.zeros(2)), *rows)
        refined = refine_likelihood(fitted, *rows)
        assert refined.name == expected
    refitted, _ = jax.eval_shape(fit_sites, refined, *rows)
    assert jax.tree.structure(refined) == jax.tree.structure(refitted)
