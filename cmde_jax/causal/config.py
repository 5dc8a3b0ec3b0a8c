"""The constants that predictions and averages read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EstimationConfig:
    """Every model stores its own copy, so a new default never changes a saved model's results.

    Attributes:
        imputation_count: The imputations of each incomplete row. At 0, a missing value is the
            column's mean and adds no variance.
        imputer_row_count: The training rows that the imputation model is fitted on.
        approximate_draw_count: The posterior draws that imputations and imbalance use.
        covariance_row_count: The rows that are sampled for the posterior variance of an average.
        min_overlap_ratio: An arm lacks overlap where it has less than this part of its overall
            fraction of the rows.
        propensity_bound: Estimated propensities are at least this over `√n log n` (Gruber et al.,
            2022).
        propensity_emphasis: How much more balance on a propensity counts than on one column.
        balancing_penalty: The ridge penalty of the balancing weights, beyond the feature count.
        single_arm_ratio: A target is taken to come from one arm if it covers less than this
            fraction as much of any other.
        other_level_ratio: The relative weight of levels that new rows lack, to balance covariates.
        common_level_fraction: A level with more than this fraction of the rows is not a cluster.
        small_arm_row_count: An arm with at most this many rows borrows the others' noise.
    """

    imputation_count: int = 32
    imputer_row_count: int = 2000
    approximate_draw_count: int = 2
    covariance_row_count: int = 256
    min_overlap_ratio: float = 0.1
    propensity_bound: float = 5.0
    propensity_emphasis: float = 5.0
    balancing_penalty: float = 9.0
    single_arm_ratio: float = 0.1
    other_level_ratio: float = 0.1
    common_level_fraction: float = 1 / 60
    small_arm_row_count: int = 10
