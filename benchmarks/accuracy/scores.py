"""Score one result against the true effects."""

from collections.abc import Mapping

import numpy as np

from benchmarks.accuracy.task import Problem
from benchmarks.metrics import compute_coverage, compute_interval_score, compute_rmse


def score_treated_effect(problem: Problem, result: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Score the sample effect on the treated, with the error and the width in units of sd(y).

    A peer's estimate is the mean of its effects. It has an interval only if all rows share one.
    """
    is_treated, scale = problem.task.t == 1, problem.task.y.std()
    if "treated_effect" in result:
        estimate, lower, upper = result["treated_effect"]
    else:
        estimate, lower, upper = result["effect"][is_treated].mean(), np.nan, np.nan
        if np.ptp(result["lower"]) == np.ptp(result["upper"]) == 0:
            lower, upper = result["lower"].flat[0], result["upper"].flat[0]
    if (truth := problem.treated_effect) is None:
        truth = problem.effect[is_treated].mean()
    return {
        "treated_error": abs(estimate - truth) / scale,
        "treated_coverage": compute_coverage(lower, upper, truth),
        "treated_width": (upper - lower) / scale,
    }


def score_result(problem: Problem, result: Mapping[str, np.ndarray]) -> dict[str, object]:
    """Return the scores of the cached `result` on `problem`, by column name."""
    truth, effect, lower, upper = problem.effect, result["effect"], result["lower"], result["upper"]
    scores = {
        "engine": str(result.get("engine", "")),
        "likelihood": str(result.get("likelihood", "")),
        "pehe": compute_rmse(
            effect, truth if problem.noisy_effect is None else problem.noisy_effect
        ),
        "average_error": np.abs((effect - truth).mean(axis=0)).mean(),
        "coverage": compute_coverage(lower, upper, truth),
        "width": np.mean(upper - lower),
        "interval_score": compute_interval_score(lower, upper, truth),
        "seconds": round(float(result["seconds"]), 1),
    }
    return scores | (score_treated_effect(problem, result) if problem.task.is_in_sample else {})
