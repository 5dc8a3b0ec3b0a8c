"""Parsing of the outcome, the choice of its likelihood, and its scaling to that range."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cmde_jax.errors import InputError
from cmde_jax.likelihood import (
    Gaussian,
    Likelihood,
    NegativeBinomial,
    Probit,
    StudentT,
    Tweedie,
    infer_likelihood_name,
)
from cmde_jax.preprocessing.parsing import InputColumn, format_label, reject_rows

OutcomeLabel = bool | int | float | str
MAX_LATENT = 20.0  # The prior of the intercept has a standard deviation of 2.
LIKELIHOODS = {
    likelihood.name: likelihood
    for likelihood in (
        Gaussian(np.zeros(1, np.float32)),
        Probit(),
        StudentT(np.zeros(1, np.float32)),
        NegativeBinomial(),
        Tweedie(),
    )
}


@dataclass(frozen=True)
class OutcomeEncoder:
    """`y = centre + scale · z`, where `z` follows `likelihood`.

    `positive_label` is the value that was encoded as 1, if the user named one.
    """

    centre: float
    scale: float
    likelihood: Likelihood
    positive_label: OutcomeLabel | None = None

    @classmethod
    def fit_transform(
        cls,
        column: pd.Series,
        likelihood: str | Likelihood,
        positive_label: OutcomeLabel | None,
        allow_log_link: bool = False,
    ) -> tuple["OutcomeEncoder", np.ndarray]:
        """Return the encoder of `column`, and its scaled values in float32.

        `allow_log_link` lets `"auto"` choose the likelihood of a count or a zero-inflated amount.
        """
        y = _parse_complete(column, positive_label)
        if np.ptp(y) == 0:
            raise InputError(
                f"The outcome is constant ({y[0]:g}), so there is no effect to estimate. "
                "Check that it is the right column."
            )
        likelihood = select_likelihood(likelihood, y, allow_log_link).initialize_parameters(y)
        encoder = cls(*likelihood.compute_scaling(y), likelihood, positive_label)
        z = (y - encoder.centre) / encoder.scale
        latent = likelihood.link(z.mean() + np.array([0, z.std()]))
        if not np.abs(latent[0]) < MAX_LATENT or np.ptp(latent) > MAX_LATENT:
            raise InputError(
                f"{type(likelihood).__name__} maps the mean of Y, and that plus one sd, to "
                f"{latent}, but the prior expects values of order 1. Recode Y, or define "
                "compute_scaling."
            )
        return encoder, z.astype(np.float32)

    def transform(self, column: pd.Series) -> np.ndarray:
        """Return the scaled values of `column`."""
        return (_parse_complete(column, self.positive_label) - self.centre) / self.scale

    def inverse_transform(self, z: np.ndarray) -> np.ndarray:
        """Return the scaled values `z` in the outcome's unit."""
        return self.centre + self.scale * np.asarray(z, np.float64)


def select_likelihood(
    likelihood: str | Likelihood, y: np.ndarray, allow_log_link: bool = False
) -> Likelihood:
    """Resolve a name. Without `allow_log_link`, `"auto"` is the probit or the Gaussian."""
    if isinstance(likelihood, Likelihood):
        return likelihood
    if likelihood not in ("auto", *LIKELIHOODS):
        names = ", ".join(map(repr, ("auto", *LIKELIHOODS)))
        raise InputError(f"likelihood must be a Likelihood or one of {names}, not {likelihood!r}.")
    name = infer_likelihood_name(y, allow_log_link) if likelihood == "auto" else likelihood
    return LIKELIHOODS[name]


def parse_outcome(
    column: pd.Series, description: str, positive_label: OutcomeLabel | None = None
) -> np.ndarray:
    """Return the outcome as float64, with NaN where it is missing.

    Args:
        column: Numbers, booleans, yes and no, or any two labels.
        description: The name of `column` in error messages.
        positive_label: The value of a two-valued outcome that becomes 1. The other becomes 0.
    """
    outcome = InputColumn(column)
    if positive_label is not None:
        return _encode_event(outcome, description, positive_label)
    if len(outcome.parsed.unparsed):
        labels = outcome.to_labels().str.casefold()
        if labels.dropna().isin(["yes", "no"]).all():
            return _encode_event(outcome, description, "yes")
        if labels.nunique() == 2:
            raise InputError(
                f"{description} should hold numbers, but has the labels {_format_labels(outcome)}. "
                "Name the event with positive_label= in Python, or with --positive-label."
            )
    return outcome.to_numbers(description)


def _encode_event(column: InputColumn, subject: str, positive_label: OutcomeLabel) -> np.ndarray:
    """Return 1 where `column` equals `positive_label`, NaN where it is missing, and else 0."""
    numbers, unparsed, notation = column.parsed
    if len(unparsed):
        values = column.to_labels().str.casefold()
        is_event = values == format_label(positive_label).casefold()
    else:  # Compare in float32, which may be the dtype of `column`.
        values = pd.Series(np.float32(numbers))
        event = InputColumn(pd.Series([positive_label], dtype=object), notation)
        is_event = values == np.float32(event.parsed.numbers[0])
    if values.nunique() > 2:
        raise InputError(
            f"{subject} has {values.nunique():,} distinct values ({_format_labels(column)}), but "
            "positive_label (--positive-label) requires two. Recode the outcome, or omit it."
        )
    if values.nunique() == 2 and not is_event.any():
        raise InputError(
            f"{subject} has no value {positive_label!r}. Set positive_label (--positive-label) to "
            f"one of {_format_labels(column)}."
        )
    return np.where(values.isna(), np.nan, is_event)


def _format_labels(column: InputColumn) -> str:
    """Return the first five distinct labels of `column`, for an error message."""
    labels = column.to_labels().dropna()
    distinct = sorted(labels.groupby(labels.str.casefold()).first())
    return ", ".join([*map(repr, distinct[:5]), *["..."] * (len(distinct) > 5)])


def _parse_complete(column: pd.Series, positive_label: OutcomeLabel | None) -> np.ndarray:
    y = parse_outcome(column, "The outcome", positive_label)
    reject_rows(np.isnan(y), "The outcome is missing", "Drop those rows from Y, T and X.")
    return y
