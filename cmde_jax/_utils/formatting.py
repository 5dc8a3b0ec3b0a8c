"""Formatting of numbers and intervals for display."""

import math


def format_number(value: float, scale: float | None = None) -> str:
    """Format `value` with the decimals that give `scale` three significant digits.

    The default `scale` is `value` itself. Digits before the decimal point are never dropped.

    >>> format_number(1.23456), format_number(1.23456, 0.5), format_number(12345.6)
    ('1.23', '1.235', '12,346')
    """
    decimals = max(0, 2 - int(f"{value if scale is None else scale:e}".split("e")[1]))
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"  # Adding 0.0 turns -0.0 into 0.0.


def format_interval(value: float, lower: float, upper: float) -> str:
    """Format `value` and its bounds, with three significant digits of `upper - lower`.

    >>> format_interval(1794.3, 550.62, 3038.07)
    '1,794 (551 to 3,038)'
    """
    texts = (format_number(number, upper - lower) for number in (value, lower, upper))
    return "{} ({} to {})".format(*texts)


def format_ratio(value: float, lower: float, upper: float) -> str:
    """Format the ratio `value` and its bounds, each with three significant digits.

    >>> format_ratio(0.5123, 0.01234, 2130.4)
    '0.512 (0.0123 to 2,130)'
    >>> format_ratio(math.nan, 0.0, math.inf)
    'undefined (0 to ∞)'
    """
    return "{} ({} to {})".format(*map(_format_ratio_bound, (value, lower, upper)))


def _format_ratio_bound(value: float) -> str:
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else "∞"
    return "0" if value == 0 else format_number(value)
