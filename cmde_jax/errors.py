"""The exceptions and warnings of the package, and the validation of common arguments."""

import numbers


class InputError(ValueError):
    """The data, a file or a setting cannot be used. The message gives the cause and the remedy."""


class InputWarning(UserWarning):
    """The data is usable, but was interpreted in a way that the user should check."""


class OverlapWarning(UserWarning):
    """An arm has few rows, or none in a region of the covariates, so its effects are uncertain."""


def validate_seed(seed: object) -> None:
    """Raise `InputError` unless `seed` is a non-negative integer."""
    if not isinstance(seed, numbers.Integral) or int(seed) < 0:
        raise InputError(f"seed must be a non-negative integer, but got {seed!r}.")


def validate_alpha(alpha: float) -> None:
    """Raise `InputError` unless the significance level `alpha` is strictly between 0 and 1."""
    if not 0 < alpha < 1:
        raise InputError(f"alpha must be between 0 and 1, not {alpha}. Use 0.05 for 95% intervals.")
