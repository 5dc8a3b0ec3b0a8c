"""Likelihoods: all that depends on the type of the outcome."""

from cmde_jax.likelihood.base import Likelihood
from cmde_jax.likelihood.gaussian import FittedGaussian, Gaussian
from cmde_jax.likelihood.negative_binomial import NegativeBinomial
from cmde_jax.likelihood.probit import Probit
from cmde_jax.likelihood.scale_regression import ScaleTrend
from cmde_jax.likelihood.selection import infer_likelihood_name, refine_likelihood
from cmde_jax.likelihood.student_t import StudentT
from cmde_jax.likelihood.tweedie import Tweedie

__all__ = [
    "FittedGaussian",
    "Gaussian",
    "Likelihood",
    "NegativeBinomial",
    "Probit",
    "ScaleTrend",
    "StudentT",
    "Tweedie",
    "infer_likelihood_name",
    "refine_likelihood",
]
