"""SIN's propensity features `e(x) = E[h(T) | x]`, where `h` is the treatment's columns.

A prior that shrinks the baseline attributes what it misses to any treatment that is correlated with
it. Given `e(x)`, the effect is identified from `h(T) − e(x)`, which is uncorrelated with the
baseline (Robinson, 1988). The terms that predict the treatment or the outcome are features too, as
in double selection (Belloni, Chernozhukov and Hansen, 2014).
"""

from dataclasses import dataclass

import numpy as np

from cmde_jax._utils.batching import map_host_batches
from cmde_jax.data.inputs import Inputs
from cmde_jax.preprocessing.features.selected_terms import SelectedTerms

TERM_COUNT = 24  # The limit on the selected terms.
MAX_SCORE_COUNT = 2  # The principal components of `e(x)` that join the covariates.
MAX_INFLATION = 100.0  # This bounds it where `x` determines a treatment column.
MAX_KERNEL_COLUMN_COUNT = 6  # The inputs of the RBF.
MAX_LANDMARK_COUNT = 256  # Its inducing points.
MAX_TUNING_ROW_COUNT, MAX_FITTING_ROW_COUNT = 2000, 50_000
KERNEL_PRECISIONS = (0.25, 0.7, 2.0)  # Inverse squared length scales, times the column count.
PENALTIES = np.logspace(-3, 6, 19)
# The penalty that predicts best leaves confounding in the residual, so a smaller one is used.
UNDERSMOOTHING_FACTOR = 30.0


@dataclass(frozen=True)
class PropensityBasis:
    """The selected terms, the raw columns, and Nyström features of an RBF on the terms' columns.

    Attributes:
        terms: The selected terms.
        precision: The inverse squared length scale of the RBF, times its column count.
        landmarks: The inducing points.
        whitening: The inverse square root of their kernel matrix.
        linear_scale: The scale of the raw columns, which are thus penalised more than the terms.
    """

    terms: SelectedTerms
    precision: float
    landmarks: np.ndarray
    whitening: np.ndarray
    linear_scale: float = 0.1

    @classmethod
    def fit(cls, x: np.ndarray, terms: SelectedTerms, precision: float) -> "PropensityBasis":
        """Return the basis whose landmarks are the first rows of `x`."""
        landmarks = x[:MAX_LANDMARK_COUNT, terms.column_indices[:MAX_KERNEL_COLUMN_COUNT]]
        variances, axes = np.linalg.eigh(_compute_kernel(landmarks, landmarks, precision))
        return cls(terms, precision, landmarks, axes / np.sqrt(variances + 1e-4))

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Return the basis at the rows of `x`."""
        inputs = x[:, self.terms.column_indices[: self.landmarks.shape[1]]]
        kernel = _compute_kernel(inputs, self.landmarks, self.precision)
        return np.hstack([self.terms.transform(x), self.linear_scale * x, kernel @ self.whitening])


@dataclass(frozen=True)
class PropensityFeatures:
    """A ridge regression of the treatment's columns on a basis of the covariates.

    Attributes:
        basis: The regressors.
        coefficients: Those of an intercept and of `basis`, for each column of `e`, and then for
            each of its leading principal components, the scores.
        inflation: For each treatment column, its sd over that of its residual.
        term_count: The width to which zeros pad the selected terms, so that fits share code.
    """

    basis: PropensityBasis
    coefficients: np.ndarray
    inflation: np.ndarray
    term_count: int

    @classmethod
    def fit(cls, x: np.ndarray, treatment: np.ndarray, y: np.ndarray) -> "PropensityFeatures":
        """Fit on rows in a random order. `treatment` has the columns of each row's treatment."""
        from sklearn.base import clone  # Slow to import.
        from sklearn.linear_model import Ridge, RidgeCV

        x, treatment, y = (a[:MAX_FITTING_ROW_COUNT].astype(np.float64) for a in (x, treatment, y))
        terms = SelectedTerms.fit(x, np.column_stack([treatment, y]), TERM_COUNT)
        bases = [PropensityBasis.fit(x, terms, precision) for precision in KERNEL_PRECISIONS]
        rows = slice(MAX_TUNING_ROW_COUNT)
        ridge = RidgeCV(PENALTIES, alpha_per_target=True)
        searches = [clone(ridge).fit(basis.transform(x[rows]), treatment[rows]) for basis in bases]
        best = np.argmax([np.sum(search.best_score_) for search in searches])
        design = bases[best].transform(x)
        ridge = Ridge(searches[best].alpha_ / UNDERSMOOTHING_FACTOR).fit(design, treatment)
        slopes = np.reshape(ridge.coef_, (treatment.shape[1], -1)).T
        mean = ridge.intercept_ + design @ slopes
        centre = mean.mean(axis=0)
        sd = treatment.std(axis=0) + 1e-6
        inflation = sd / np.maximum((treatment - mean).std(axis=0), sd / MAX_INFLATION)
        axes = np.linalg.svd(mean - centre, full_matrices=False)[2][:MAX_SCORE_COUNT].T
        axes = axes * np.sign(axes.sum(axis=0)) / (((mean - centre) @ axes).std(axis=0) + 0.05)
        coefficients = np.block(
            [[ridge.intercept_, (ridge.intercept_ - centre) @ axes], [slopes, slopes @ axes]]
        )
        return cls(bases[best], coefficients, inflation, TERM_COUNT)

    def add_features(self, units: Inputs) -> Inputs:
        """Return `units` preceded by `treatment_mean`, `selected_terms` and `propensity_scores`."""
        term_count = len(self.basis.terms.terms)

        def predict_batch(x: np.ndarray) -> np.ndarray:
            design = self.basis.transform(x.astype(np.float64))
            fitted = self.coefficients[0] + design @ self.coefficients[1:]
            return np.hstack([design[:, :term_count], fitted])

        columns = map_host_batches(predict_batch, units["covariates"])
        terms, mean, scores = np.hsplit(columns, [term_count, term_count + len(self.inflation)])
        terms = np.pad(terms, ((0, 0), (0, self.term_count - term_count)))
        groups = {"treatment_mean": mean, "selected_terms": terms, "propensity_scores": scores}
        return units.insert(before=groups)


def _compute_kernel(x: np.ndarray, landmarks: np.ndarray, precision: float) -> np.ndarray:
    distances = np.sum(x**2, axis=1)[:, None] + np.sum(landmarks**2, axis=1) - 2 * x @ landmarks.T
    return np.exp(-precision * distances / max(x.shape[1], 1))
