"""Sparse regression of the noise scale on the covariates and on the predicted outcome.

Terms enter by forward selection in a log-linear model of the absolute residuals. The score tests
are self-normalised, so heavy tails alone select nothing.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int
from scipy.special import ndtri

from cmde_jax.data.dataset import Dataset, Rows, take

MAX_TERM_COUNT = 6
MAX_ROW_COUNT = 2**15  # The regression uses a subsample of at most this size.
FALSE_SELECTION_RATE = 0.01  # The probability that homoscedastic noise selects any term.
LOG_SCALE_RANGE = (-1.5, 2.0)  # The range of a row's log scale, relative to the mean scale.
ARM_PRIOR_SD = 0.3  # The prior sd of an arm's log scale about the pooled value.
MIN_SCALE = 1e-3  # The lower bound of an arm's scale. The outcomes have unit variance.
INTERPOLATED_ROW_COUNT = 4.0
NEWTON_STEP_COUNT = 8

Vector = Float[Array, " rows"]
ArmVector = Float[Array, " arms"]
Arms = Int[Array, " rows"]


class ScaleTrend(struct.PyTreeNode):
    """The terms of the log scale other than `slopes · asinh(x)`, and the bounds of their sum.

    Attributes:
        centre: The mean of the predictions.
        scale: Their standard deviation.
        slopes: The coefficients of `asinh(z)` and of its square, for the standardised prediction.
        bounds: The range to which the sum of all the terms is clipped.
        curvatures: The coefficients of `asinh(x)²`.
    """

    centre: Float[Array, ""]
    scale: Float[Array, ""]
    slopes: Float[Array, " 2"]
    bounds: Float[Array, " 2"]
    curvatures: Float[Array, " columns"]

    def apply(
        self, x: Rows, linear_term: Vector, prediction: Float[Array, "*batch rows"]
    ) -> Float[Array, "*batch rows"]:
        """Return each row's log scale relative to its arm's, given `slopes · asinh(x)`."""
        covariate_term = linear_term + jnp.arcsinh(x) ** 2 @ self.curvatures
        z = jnp.arcsinh((prediction - self.centre) / self.scale)
        total = jnp.array(covariate_term, ndmin=z.ndim) + self.slopes[0] * z + self.slopes[1] * z**2
        return jnp.clip(total, self.bounds[0], self.bounds[1])


class ScaleFit(NamedTuple):
    """The covariates' `slopes`, the `trend`, and each row's log scale relative to its arm's."""

    slopes: Array
    trend: ScaleTrend
    log_scale: Array


def sum_by_arm(values: Vector, t: Arms, arm_count: int) -> ArmVector:
    """Return the sum of `values` in each arm."""
    return jax.ops.segment_sum(values, t, arm_count)


def average_by_arm(values: Vector, weights: Vector, t: Arms, arm_count: int) -> ArmVector:
    """Return the weighted mean of `values` in each arm, or 0 if the arm has no weight."""
    totals = sum_by_arm(weights, t, arm_count)
    return sum_by_arm(weights * values, t, arm_count) / jnp.where(totals > 0, totals, 1)


def count_effective_rows(weights: Vector, t: Arms, arm_count: int) -> ArmVector:
    """Return Kish's effective row count of each arm."""
    squares = sum_by_arm(weights**2, t, arm_count)
    return sum_by_arm(weights, t, arm_count) ** 2 / jnp.where(squares > 0, squares, 1)


def fit_arm_scales(squares: Vector, weights: Vector, t: Arms, arm_count: int) -> ArmVector:
    """Return the posterior mode of each arm's log scale, given the squared residuals `squares`."""
    counts = count_effective_rows(weights, t, arm_count)
    # A model can interpolate a few rows, so a small sample cannot show that the noise is tiny.
    resolution = MIN_SCALE**2 + (INTERPOLATED_ROW_COUNT / counts.sum()) ** 2
    variances = average_by_arm(squares, weights, t, arm_count) + resolution
    pooled = jnp.log(counts @ variances / counts.sum()) / 2

    def update_mode(_: Array, log_scale: Array) -> Array:
        ratios = variances * jnp.exp(-2 * log_scale)
        gradient = counts * (ratios - 1) - (log_scale - pooled) / ARM_PRIOR_SD**2
        return log_scale + gradient / (2 * counts * ratios + ARM_PRIOR_SD**-2)

    return jax.lax.fori_loop(0, NEWTON_STEP_COUNT, update_mode, jnp.log(variances) / 2)


def fit_scale_regression(
    data: Dataset, prediction: Vector, magnitudes: Vector, weights: Vector, arm_count: int
) -> ScaleFit:
    """Regress the log scale of the noise on `data.x` and on `prediction`, within arms.

    Args:
        data: The rows.
        prediction: Each row's out-of-sample expected outcome.
        magnitudes: The absolute residuals.
        weights: The weight of each row, which is 0 for padding.
        arm_count: The number of arms.

    Returns:
        The regression, with a coefficient of 0 for each term that is not significant.
    """
    weights = weights / weights.sum()
    centre = weights @ prediction
    scale = jnp.sqrt(weights @ (prediction - centre) ** 2 + MIN_SCALE**2)
    z = jnp.arcsinh((prediction - centre) / scale)
    columns = jnp.concatenate([jnp.arcsinh(data.x), z[:, None].astype(data.x.dtype)], axis=1)
    sample = columns, magnitudes + MIN_SCALE, weights, data.t
    if len(weights) > MAX_ROW_COUNT:
        rows = np.random.default_rng(0).choice(len(weights), MAX_ROW_COUNT, replace=False)
        sample = take(sample, np.sort(rows))
    features = jnp.concatenate([sample[0], sample[0] ** 2], axis=1)
    linear, quadratic = _select_terms(features, *sample[1:], arm_count).reshape(2, -1)
    total = jnp.sum(columns * (linear[None] + columns * quadratic[None]), axis=1)
    # The bounds are relative to the mean scale, to which extreme rows contribute a bounded amount.
    offset = weights @ total
    reference = offset + jnp.log(weights @ jnp.exp(jnp.minimum(total - offset, 3)))
    lower, upper = (reference + bound for bound in LOG_SCALE_RANGE)
    slopes = jnp.stack([linear[-1], quadratic[-1]])
    trend = ScaleTrend(centre, scale, slopes, jnp.stack([lower, upper]), quadratic[:-1])
    return ScaleFit(linear[:-1], trend, jnp.clip(total, lower, upper))


def _select_terms(
    features: Float[Array, "rows terms"],
    magnitudes: Vector,
    weights: Vector,
    t: Arms,
    arm_count: int,
) -> Float[Array, " terms"]:
    """Return the sparse coefficients of `log E[magnitudes]`."""
    weights = weights / weights.sum()
    row_count, term_count = features.shape
    threshold = ndtri(FALSE_SELECTION_RATE / 2 / term_count) ** 2

    def project_rows(values: Array, matrix: Array) -> Array:
        return values.astype(matrix.dtype) @ matrix

    centred = features - project_rows(weights, features)[None]
    squares = centred**2 + 1e-6  # A constant column then has a statistic of 0.
    null_variances = project_rows(weights**2, squares)

    def compute_errors(design: Array, values: Array) -> Array:
        ratios = magnitudes * jnp.exp(-jnp.clip(values @ design, -4, 4))
        return ratios / (average_by_arm(ratios, weights, t, arm_count)[t] + 1e-12) - 1

    def add_term(state: tuple) -> tuple:
        count, _, indices, design, values = state
        errors = compute_errors(design, values)
        # The sandwich variance guards against outliers, and the pooled one against rare columns.
        sandwich = project_rows((weights * errors) ** 2, squares)
        variances = jnp.maximum(sandwich, null_variances * (weights @ errors**2 + 1e-3))
        statistics = project_rows(weights * errors, centred) ** 2 / variances
        statistics = statistics.at[indices].set(0, mode="drop")
        index = jnp.argmax(statistics)
        is_selected = statistics[index] > threshold
        column = is_selected * centred[:, index].astype(design.dtype)
        design = design.at[count].set(column - average_by_arm(column, weights, t, arm_count)[t])
        weighted = design * weights[None]
        inverse = jnp.linalg.inv(weighted @ design.T + 1e-6 * jnp.eye(MAX_TERM_COUNT))

        def update_values(_: Array, values: Array) -> Array:
            step = inverse @ (weighted @ compute_errors(design, values))
            return values + step / jnp.maximum(jnp.abs(step @ design).max(), 1)

        values = jax.lax.fori_loop(0, is_selected * NEWTON_STEP_COUNT, update_values, values)
        return count + 1, is_selected, indices.at[count].set(index), design, values

    indices = jnp.full(MAX_TERM_COUNT, term_count)
    design = jnp.zeros((MAX_TERM_COUNT, row_count), weights.dtype)
    _, _, indices, _, values = jax.lax.while_loop(
        lambda state: (state[0] < MAX_TERM_COUNT) & state[1],
        add_term,
        (0, True, indices, design, jnp.zeros(MAX_TERM_COUNT, weights.dtype)),
    )
    return jnp.zeros(term_count, weights.dtype).at[indices].add(values, mode="drop")
