"""The constants of the default hyperpriors, for standardised covariates and outcomes.

A fitted model stores its drawn priors, and does not read these.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float


class LogNormal(NamedTuple):
    """A positive scale whose logarithm has this mean and standard deviation."""

    log_mean: float
    log_sd: float

    def transform(self, normal: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """Return the scale that corresponds to the standard normal value `normal`."""
        return jnp.exp(self.log_sd * normal + self.log_mean)


class StructuredConfig(NamedTuple):
    """The widths and scales of `StructuredHyperprior`.

    Attributes:
        width: The width of the hidden layers, in the ensemble engine.
        intercept_sd: The standard deviation of the baseline's constant.
        amplitude_factor: A factor on each term's amplitude.
        term_amplitudes: The median amplitude of each term.
        direction_count: The learned directions in the covariates.
        roughness: A factor on the inverse length scales of the active columns.
        diffuse_slope: The slope that every column has, for outcomes with many weak effects.
        noise: The standard deviation of Gaussian noise.
    """

    width: int = 256
    intercept_sd: float = 2.0
    amplitude_factor: LogNormal = LogNormal(0.0, 1.2)
    term_amplitudes: tuple[float, ...] = (0.5, 0.3, 0.3, 0.3, 0.2, 0.2, 0.15, 0.3, 0.05)
    direction_count: int = 2
    roughness: LogNormal = LogNormal(-0.4, 0.7)
    diffuse_slope: LogNormal = LogNormal(-1.5, 1.2)
    noise: LogNormal = LogNormal(-0.9, 1.2)


class UnitConfig(NamedTuple):
    """The prior counts of the urns in `UnitPrior`, and the scales of the units.

    Attributes:
        slot_count: The limit on a member's units, at first. A sweep's time is quadratic in it.
        max_slot_count: The limit once the units fill more than `max_occupancy` of the slots.
        max_occupancy: That fraction.
        empty_count: The prior count of the empty unit.
        direction_count: That of a column of the learned projection.
        kind_counts: Those of a line, and of one, two and three factors: first in the baseline,
            then in the contrast.
        level_counts: Those of the levels of a unit's scale, which are evenly spaced in logarithm.
        side_count: The total over the contrast's patterns.
        shape_counts: Those of each `Shape` after the constant.
        column_count: The total over the columns.
        min_level: The lowest scale, in standard errors of the outcome's mean.
        max_level: The highest scale.
        min_level_ratio: The least ratio of the highest scale to the lowest, for weak data.
        variance_offset: A unit is divided by the root of its variance plus this, so that one which
            is active in few rows has no larger jump than the others.
    """

    slot_count: int = 48
    max_slot_count: int = 96
    max_occupancy: float = 0.65
    empty_count: float = 14.0
    direction_count: float = 1.0
    kind_counts: tuple[float, ...] = (1.0, 1.0, 0.6, 0.3, 0.8, 0.6, 0.3, 0.1)
    level_counts: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0, 0.5)
    side_count: float = 3.0
    shape_counts: tuple[float, ...] = (2.0, 0.6, 0.3, 1.5, 1.0, 0.7, 1.0, 1.0, 0.6)
    column_count: float = 10.0
    min_level: float = 2.0
    max_level: float = 1.0
    min_level_ratio: float = 12.0
    variance_offset: float = 0.02


class Rectified(NamedTuple):
    """The amplitude `floor + scale · (exp(rate · max(z − threshold, 0)) − 1)` of a normal `z`.

    The maximum is smooth. The prior mass below `threshold` is that of an absent component.
    """

    scale: Any
    threshold: Any
    rate: Any = 1.0
    floor: Any = 0.0

    def transform(self, normal: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """Return the amplitude that corresponds to the standard normal value `normal`."""
        excess = jnp.logaddexp(0, 4 * (normal - self.threshold)) / 4
        return self.floor + self.scale * jnp.expm1(self.rate * excess)


class WideConfig(NamedTuple):
    """The wide components of the hyperprior for arms. A pair is for the baseline and the contrast.

    Attributes:
        constants: The standard deviations of the constants.
        linear: The amplitudes of the linear networks, which hold many weak effects.
        linear_count: The principal components of the table that they read. The contrast's
            are divided among its networks, as in `modality_counts`.
        smooth: The amplitudes of the RBFs on the columns that the units use most.
        smooth_count: The columns that each reads.
        smooth_scale: Their inverse length scale, if they are equally used.
        smooth_width: The width of each. The contrast's is divided among its networks.
        link_lines: The amplitudes of the lines on the learned projection.
        link_curves: Those of the shared GELU network on it, and of each arm's own.
        link_scale: The inverse length scale of those networks.
        link_bias: The standard deviation of their biases.
        link_width: The width of each of their networks.
        modality: The amplitudes of the linear networks on each block of a modality.
        modality_counts: The leading features of a block that they read.
    """

    constants: tuple[Rectified, ...] = (Rectified(0, 0, 0, 2.0), Rectified(0.4, -1.5, 0.6, 0.4))
    linear: tuple[Rectified, ...] = (Rectified(0.15, 0.0), Rectified(0.15, 0.0))
    linear_count: int = 16
    smooth: tuple[Rectified, ...] = (Rectified(0.2, -0.3), Rectified(0.12, 0.3))
    smooth_count: int = 5
    smooth_scale: float = 1.0
    smooth_width: int = 24
    link_lines: tuple[Rectified, ...] = (Rectified(0.3, -1.0, 0.7), Rectified(0.15, 0.5))
    link_curves: tuple[Rectified, ...] = (Rectified(0.5, -0.3, 1.3), Rectified(0.3, 0.7, 2.0))
    link_scale: float = 0.8
    link_bias: float = 1.5
    link_width: int = 16
    modality: tuple[Rectified, ...] = (Rectified(0.2, -1.0), Rectified(0.1, -0.3))
    modality_counts: tuple[int, ...] = (96, 24)
