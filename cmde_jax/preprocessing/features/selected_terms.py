"""Forward selection of the nonlinear terms in the covariates that predict some targets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtri

LINE, HINGE, ABOVE, BELOW, SIGN = range(5)  # Saved models store these codes.
KNOT_QUANTILES = np.linspace(0, 1, 9)[1:-1]
MAX_ROW_COUNT = 5000  # Bounds the rows of the matrix of candidate terms.
MIN_LEAF_SIZE = 8  # The minimum number of rows in a leaf of the tree that proposes steps.
MAX_PAIR_SEARCHES = 4  # With more targets, products are proposed for their principal components.
FALSE_SELECTION_RATE = 0.2  # Nominal, per step. A false selection costs one degree of freedom.
TESTS_PER_COLUMN = 40  # The effective number of tests, over knots, thresholds and products.

Factor = tuple[int, int, float]  # A shape, a column index and a threshold.
Term = tuple[Factor, ...]


@dataclass(frozen=True)
class SelectedTerms:
    """A basis of products of linear, hinge, step and sign functions of single columns.

    Attributes:
        terms: The factors of each basis function.
        mean: The mean of each term on the training rows.
        scale: The standard deviation of each term on the training rows.
    """

    terms: tuple[Term, ...]
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, targets: np.ndarray, max_count: int) -> Self:
        """Add the most significant term for any column of `targets`, until none is significant.

        The result has at most `max_count` terms. Only the first `MAX_ROW_COUNT` rows of `x` are
        read, so the rows must be in a random order.
        """
        x, targets = x[:MAX_ROW_COUNT].astype(np.float64), targets[:MAX_ROW_COUNT]
        test_count = TESTS_PER_COLUMN * x.shape[1] * targets.shape[1]
        threshold = chdtri(1, FALSE_SELECTION_RATE / test_count)
        univariate = list(_list_univariate_terms(x))
        univariate_values = _evaluate_terms(univariate, x)
        basis = np.full((len(x), 1), len(x) ** -0.5)
        selected: list[Term] = []
        while len(selected) < min(2 * max_count, len(x) // 10):
            residuals = targets - basis @ (basis.T @ targets)
            residuals /= residuals.std(axis=0) + 1e-6
            proposed = list(_propose_terms(x, residuals))
            values = np.hstack([univariate_values, _evaluate_terms(proposed, x)])
            values -= basis @ (basis.T @ values)
            values /= np.linalg.norm(values, axis=0) + 1e-6
            statistics = np.max((values.T @ residuals) ** 2, axis=1)
            if statistics.max() < threshold:
                break
            selected.append((univariate + proposed)[statistics.argmax()])
            basis = np.column_stack([basis, values[:, statistics.argmax()]])
        # Linear terms are dropped first, because the caller's model is already linear in `x`.
        selected.sort(key=lambda term: len(term) == 1 and term[0][0] == LINE)
        values = _evaluate_terms(terms := tuple(selected[:max_count]), x)
        return cls(terms, values.mean(axis=0), values.std(axis=0))

    @property
    def column_indices(self) -> list[int]:
        """The indices of the columns that the terms read, in the order of the terms."""
        return list(dict.fromkeys(column for term in self.terms for _, column, _ in term))

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Return the standardised value of each term at each row of `x`."""
        return (_evaluate_terms(self.terms, x) - self.mean) / self.scale


def _list_univariate_terms(x: np.ndarray) -> Iterator[Term]:
    """Yield a linear term for each column of `x`, and a hinge at each of its `KNOT_QUANTILES`."""
    for column, knots in enumerate(np.quantile(x, KNOT_QUANTILES, axis=0, method="lower").T):
        yield ((LINE, column, 0.0),)
        yield from (((HINGE, column, knot),) for knot in np.unique(knots).tolist())


def _propose_terms(x: np.ndarray, residuals: np.ndarray) -> Iterator[Term]:
    """Yield the best products of two lines and of two signs for `residuals`, and a tree's nodes."""
    from sklearn.tree import DecisionTreeRegressor  # Slow to import.

    signs = np.where(x > np.median(x, axis=0), 1.0, -1.0)
    is_wide = residuals.shape[1] > MAX_PAIR_SEARCHES
    leading = np.linalg.svd(residuals, False)[0][:, :MAX_PAIR_SEARCHES] if is_wide else residuals
    for residual in leading.T:
        yield tuple((LINE, column, 0.0) for column in _find_best_pair(x, residual))
        first, second = _find_best_pair(signs, residual)
        first_cut = _find_best_threshold(x[:, first], residual * signs[:, second])
        second_cut = _find_best_threshold(x[:, second], residual * np.sign(x[:, first] - first_cut))
        yield (SIGN, first, first_cut), (SIGN, second, second_cut)
    regressor = DecisionTreeRegressor(max_depth=3, min_samples_leaf=MIN_LEAF_SIZE, random_state=0)
    tree = regressor.fit(x, residuals).tree_
    paths: dict[int, Term] = {0: ()}
    for node in np.flatnonzero(tree.children_left >= 0).tolist():  # Parents precede their children.
        split = int(tree.feature[node]), float(tree.threshold[node])
        yield ((ABOVE, *split),)
        for child, shape in (tree.children_left[node], BELOW), (tree.children_right[node], ABOVE):
            paths[child] = (*paths[node], (shape, *split))
            yield paths[child]


def _find_best_pair(x: np.ndarray, residual: np.ndarray) -> tuple[int, int]:
    """Return the indices of the columns of `x` whose product correlates most with `residual`."""
    scores = np.abs((x.T * residual) @ x) / (np.sqrt((x**2).T @ x**2) + 1e-9)
    return divmod(int(scores.argmax()), x.shape[1])


def _find_best_threshold(values: np.ndarray, target: np.ndarray) -> float:
    """Return the threshold at which `sign(values − threshold)` is most correlated with `target`."""
    distinct, inverse = np.unique(values, return_inverse=True)
    partial_sums = np.cumsum(np.bincount(inverse, target))
    index = np.abs(partial_sums[-1] - 2 * partial_sums).argmax()
    return float(distinct[index : index + 2].mean())


def _evaluate_terms(terms: Sequence[Term], x: np.ndarray) -> np.ndarray:
    values = [math.prod(_evaluate_factor(x, *factor) for factor in term) for term in terms]
    return np.array(values, np.float64).reshape(len(terms), len(x)).T


def _evaluate_factor(x: np.ndarray, shape: int, column: int, threshold: float) -> np.ndarray:
    offsets = x[:, column] - threshold
    if shape in (LINE, HINGE):
        return offsets if shape == LINE else np.maximum(offsets, 0)
    return np.where(offsets > 0, 1, -1) if shape == SIGN else (offsets > 0) == (shape == ABOVE)
