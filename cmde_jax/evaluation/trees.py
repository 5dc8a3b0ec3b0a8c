"""Interpretable policies: shallow decision trees over the columns of `X`."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from cmde_jax.causal.study import Study
from cmde_jax.errors import InputError
from cmde_jax.evaluation.frames import decode_covariates
from cmde_jax.evaluation.goals import HIGHEST_OUTCOME, Goal
from cmde_jax.evaluation.protocol import FittedEstimator
from cmde_jax.evaluation.statistics import subtract_control

MAX_ROW_COUNT = 20_000  # A tree is fitted to at most this many rows.
MIN_LEAF_FRACTION = 0.05  # A leaf, and a level that is split on, hold at least this fraction.
BUDGET_FRACTIONS = (1.0, 0.9, 0.8, 0.65, 0.5)


class SplitCondition(NamedTuple):
    """The test `column == value` for a level, or `column > value` for a number."""

    column: str
    value: float | str

    def evaluate(self, table: pd.DataFrame) -> np.ndarray:
        """Return whether each row of `table` satisfies the condition. NaN never does."""
        column, value = table[self.column], self.value
        return np.asarray(column == value if isinstance(value, str) else column > value)

    def format_branch(self, is_true: bool, table: pd.DataFrame) -> str:
        """Describe the rows of `table` for which the condition evaluates to `is_true`."""
        if isinstance(self.value, str):
            return f"{self.column} is {'' if is_true else 'not '}{self.value}"
        threshold = np.format_float_positional(self.value, trim="-")
        suffix = " or missing" if table[self.column].hasnans else ""
        return f"{self.column} > {threshold}" if is_true else f"{self.column} ≤ {threshold}{suffix}"


class Split(NamedTuple):
    """An internal node of a tree. A child that is an integer is a leaf, and is an arm index."""

    condition: SplitCondition
    if_false: "Split | int"
    if_true: "Split | int"


@dataclass(frozen=True)
class PolicyTree:
    """A decision tree that assigns arms. `print` shows its rules, and `policy_tree` creates it.

    Attributes:
        study: The training data, with the encoder of its columns.
        root: The first split, or an arm index if all rows get the same arm.
    """

    study: Study
    root: Split | int

    def __str__(self) -> str:
        rules = self.rules().itertuples()
        return "\n".join(f"If {row.rule}: {row.arm} ({row.share:.0%})" for row in rules)

    def rules(self) -> pd.DataFrame:
        """List the leaves of the tree.

        Returns:
            Each leaf's `rule` as text, its `arm`, and its weighted `share` of the training rows.
        """
        labels, weights = self.study.arms.labels, self.study.sampling.weights
        rows = [
            (" and ".join(conditions) or "anyone", labels[arm], weights[mask].sum() / weights.sum())
            for conditions, mask, arm in _iterate_leaves(self.root, decode_covariates(self.study))
        ]
        return pd.DataFrame(rows, columns=["rule", "arm", "share"])

    def predict(self, X: Any) -> np.ndarray:
        """Assign an arm to each row.

        Args:
            X: A table with the columns of the fit.

        Returns:
            Each row's arm label.
        """
        table = self.study.encoder.decode(self.study.encoder.transform(X))
        return np.array(self.study.arms.labels)[self.positions(table)]

    def positions(self, table: pd.DataFrame) -> np.ndarray:
        """Assign an arm to each row of a table that the study's encoder has decoded.

        Args:
            table: The decoded columns of `X`.

        Returns:
            Each row's arm index.
        """
        return np.sum([arm * mask for _, mask, arm in _iterate_leaves(self.root, table)], axis=0)


def policy_tree(
    estimator: FittedEstimator, goal: Goal = HIGHEST_OUTCOME, depth: int = 2
) -> PolicyTree:
    """Fit a few rules that approximate `policy` on the training rows, within the goal's budget.

    Args:
        estimator: A fitted `CMDE`.
        goal: The value of the outcome, the costs and the budget.
        depth: The maximum number of conditions in a rule.

    Returns:
        The tree, to print or to `predict` with.
    """
    return fit_policy_tree(estimator.model_.study, estimator.outcomes().to_numpy(), goal, depth)


def fit_policy_tree(study: Study, outcomes: np.ndarray, goal: Goal, depth: int) -> PolicyTree:
    """Fit a tree of at most `depth` levels to the rows' expected `outcomes` under each arm.

    A classifier learns each row's best arm, and the budget is then allocated to its leaves. A leaf
    that just exceeds the budget must be left out whole, so this is repeated with the best arms at
    each of `BUDGET_FRACTIONS`, and the tree with the highest total gain is returned.
    """
    if not isinstance(depth, numbers.Integral) or depth < 1:
        raise InputError(f"depth must be an integer of at least 1, but got {depth!r}.")
    indices, arms = study.row_order[:MAX_ROW_COUNT], study.arms
    table = decode_covariates(study.take(indices))
    weights = study.sampling.weights[indices]
    gains = goal.net(subtract_control(outcomes[indices]), arms)
    if not (conditions := list(_generate_conditions(table))):
        mean_gains = np.average(gains, axis=0, weights=weights, keepdims=True)
        return PolicyTree(study, goal.choose(arms, mean_gains, np.ones(1)).item())
    features = np.column_stack([condition.evaluate(table) for condition in conditions])

    def fit_candidate(best_arms: np.ndarray) -> tuple[float, Split | int]:
        # A row's weight grows with the difference in gain between its arm and the closest other.
        differences = np.abs(gains - gains[np.arange(len(gains)), best_arms, None])
        margins = np.partition(differences, 1)[:, 1]
        classifier = DecisionTreeClassifier(
            max_depth=depth, min_samples_leaf=MIN_LEAF_FRACTION, random_state=0
        ).fit(features, best_arms, weights * (margins + 0.1 * margins.mean() + 1e-30))
        leaf_ids, leaf_indices = np.unique(classifier.apply(features), return_inverse=True)
        leaf_weights = np.bincount(leaf_indices, weights)
        totals = np.column_stack([np.bincount(leaf_indices, weights * gain) for gain in gains.T])
        leaf_arms = goal.choose(arms, totals / leaf_weights[:, None], leaf_weights)
        tree = classifier.tree_

        def convert_node(node_id: int) -> Split | int:
            """Convert a scikit-learn node, and prune the splits whose branches are equal."""
            if node_id in leaf_ids:
                return leaf_arms[leaf_ids == node_id].item()
            left = convert_node(tree.children_left[node_id])
            right = convert_node(tree.children_right[node_id])
            return left if left == right else Split(conditions[tree.feature[node_id]], left, right)

        return totals[np.arange(len(totals)), leaf_arms].sum(), convert_node(0)

    targets = (goal.choose(arms, gains, weights, fraction) for fraction in BUDGET_FRACTIONS)
    candidates = map(fit_candidate, {target.tobytes(): target for target in targets}.values())
    return PolicyTree(study, max(candidates, key=lambda candidate: candidate[0])[1])


def _generate_conditions(table: pd.DataFrame) -> Iterator[SplitCondition]:
    """Yield a condition for each frequent level, and for a round number near every 5% quantile."""
    for name, column in table.items():
        if column.dtype == "category":
            is_frequent = column.value_counts(normalize=True) >= MIN_LEAF_FRACTION
            yield from (SplitCondition(name, level) for level in is_frequent.index[is_frequent])
        elif column.std() > 0:
            points = column.quantile(np.linspace(0.05, 0.95, 19), interpolation="lower")
            if points.nunique() > 10:
                points = points.round(-int(np.floor(np.log10(np.diff(points.unique()).min()))))
            yield from (SplitCondition(name, float(point)) for point in points.unique())


def _iterate_leaves(
    node: Split | int, table: pd.DataFrame
) -> Iterator[tuple[list[str], np.ndarray, int]]:
    """Yield each leaf's conditions as text, its mask over the rows of `table` and its arm index."""
    if not isinstance(node, Split):
        yield [], np.ones(len(table), bool), node
        return
    results = node.condition.evaluate(table)
    for is_true, child in ((False, node.if_false), (True, node.if_true)):
        text = node.condition.format_branch(is_true, table)
        for conditions, mask, arm in _iterate_leaves(child, table):
            yield [text, *conditions], mask & (results == is_true), arm
