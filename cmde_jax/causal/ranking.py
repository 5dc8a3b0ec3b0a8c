"""The best of many candidate treatments for each unit."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cmde_jax.causal.prediction import Prediction
from cmde_jax.causal.structured_model import StructuredModel
from cmde_jax.causal.treatment_predictor import TreatmentPredictor
from cmde_jax.errors import InputError

SAMPLE_COUNT = 1000  # The Monte Carlo error of a probability is then at most 0.016.


def rank_candidates(
    model: StructuredModel, X: Any, candidates: Any, top: int, sign: int, alpha: float
) -> pd.DataFrame:
    """Return the table that `SIN.rank` documents. `sign` is 1 to maximise the outcome, else -1.

    The means select each unit's `top` candidates, and only those get a joint posterior.
    """
    if not isinstance(top, numbers.Integral) or top < 1:
        raise InputError(f"top must be a whole number from 1 up, not {top!r}.")
    posterior, [columns] = model.encode_treatments(candidates=candidates)
    predictor = TreatmentPredictor(model, posterior, model.read_units(X), columns[None])
    best = np.argsort(-sign * predictor.predict_means(), axis=1, kind="stable")[:, :top]
    prediction = replace(predictor, treatments=columns[best]).predict()
    (unit_count, k) = best.shape
    # A probability also depends on the latent variance, so the order can change.
    order = np.argsort(-sign * prediction.compute_outcomes(), kind="stable")
    best, prediction = np.take_along_axis(best, order, axis=1), prediction.select_arms(order)
    gaps = np.stack([prediction.estimate_effect(0, index, alpha) for index in range(k)], axis=-1)
    table = {
        "unit": np.repeat(np.arange(unit_count), k),
        "rank": np.tile(np.arange(1, k + 1), unit_count),
        "candidate": best,
        **dict(
            zip(("outcome", "lower", "upper"), prediction.estimate_outcomes(alpha), strict=True)
        ),
        **dict(zip(("gap", "gap_lower", "gap_upper"), gaps, strict=True)),
        "chance_best": _estimate_best_probabilities(prediction, sign),
    }
    return pd.DataFrame({name: values.ravel() for name, values in table.items()})


def _estimate_best_probabilities(prediction: Prediction, sign: int) -> np.ndarray:
    """Return the probability that each arm is the best at each row, by Monte Carlo."""
    values, vectors = np.linalg.eigh(prediction.covariance)
    roots = vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.mT
    probabilities = np.empty_like(prediction.mean)
    k = prediction.mean.shape[1]
    normals = np.random.default_rng(0).standard_normal((k, SAMPLE_COUNT))
    for row, (mean, root) in enumerate(zip(prediction.mean, roots, strict=True)):
        best = np.argmax(sign * (mean[:, None] + root @ normals), axis=0)
        probabilities[row] = np.bincount(best, minlength=k) / SAMPLE_COUNT
    return probabilities
