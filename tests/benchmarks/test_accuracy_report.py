"""The accuracy benchmark's scores, ratios and generated tables."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy import report
from benchmarks.accuracy.comparisons import Ratio, compare_with_best_peer, compute_geometric_mean
from benchmarks.accuracy.results import (
    COLUMNS,
    RESULTS_PATH,
    find_mixed_versions,
    merge_scores,
    read_scores,
)
from benchmarks.accuracy.scores import score_result
from benchmarks.accuracy.tables import build_tables
from benchmarks.accuracy.task import Problem, Task
from benchmarks.metrics import compute_interval_score


def make_scores(problem="tiny", estimator_seed=0, version="a", **errors):
    """Return rows with each method's `errors` as its √PEHE and as its interval score."""
    rows = pd.DataFrame(
        {"dataset": index, "method": method, "pehe": error, "interval_score": error}
        for method, values in errors.items()
        for index, error in enumerate(map(float, values), 1)
    )
    rows = rows.assign(problem=problem, estimator_seed=estimator_seed, version=version)
    return rows.assign(coverage=0.9).reindex(columns=COLUMNS)


def test_page_matches_committed_scores():
    page = report.PAGE_PATH.read_text("utf-8")
    scores = read_scores(RESULTS_PATH)
    assert set(report.TABLE_PATTERN.findall(page)) == set(build_tables(scores)) - {"engines"}
    assert page == report.replace_tables(page, scores), "Run python -m benchmarks.accuracy.report."


def test_interval_score_penalises_misses_on_both_sides():
    scores = [compute_interval_score(0.0, 2.0, truth) for truth in (-0.5, 1.0, 3.0)]
    assert scores == [22, 2, 42]


def test_in_sample_result_is_scored_on_treated_rows():
    x = pd.DataFrame({"age": [30, 40]})
    problem = Problem(Task(x, np.array([0, 1]), np.array([0.0, 4.0]), x), np.array([[1.0], [3.0]]))
    result = {"effect": problem.effect, "lower": problem.effect, "upper": problem.effect}
    result |= {"seconds": 1, "treated_effect": np.array([2.0, 1.0, 2.5])}
    scores = score_result(problem._replace(noisy_effect=problem.effect + 5), result)
    assert (scores["pehe"], scores["coverage"]) == (5, 1)
    assert [scores[f"treated_{name}"] for name in ("error", "width", "coverage")] == [0.5, 0.75, 0]
    assert score_result(problem._replace(treated_effect=2.0), result)["treated_error"] == 0


def test_best_peer_is_selected_by_paired_ratio():
    # bcf has the lowest mean only because it lacks the difficult data set.
    scores = make_scores(auto=[1, 1, 10], bcf=[4, 4], constant=[2, 2, 20], release=[1, 1, 1])
    assert compare_with_best_peer(scores, "auto") == (0.5, 0, 3)


def test_ratio_has_standard_error():
    ratio = compare_with_best_peer(make_scores(auto=[1, 3], constant=[4, 4]), "auto")
    assert ratio == pytest.approx((0.5, 0.25, 2))


def test_geometric_mean_skips_missing_ratios():
    mean = compute_geometric_mean([Ratio(1, 0.1, 3), Ratio(4, 0.4, 2), Ratio()])
    assert mean == pytest.approx((2, 0.2 / np.sqrt(2), 5))


def test_summary_averages_estimator_seeds():
    scores = pd.concat(
        [
            make_scores(auto=[1], release=[8], constant=[4]),
            make_scores(estimator_seed=1, auto=[3]),
            make_scores("weak", auto=[2], release=[2], constant=[1]),
        ]
    )
    tables = build_tables(scores)
    expected = ["**ours**", "2; 2", "1.00 (2)", "2.00", "0.50 (2)", "0.900", "0.900"]
    assert tables["summary"].iloc[0, 1:].tolist() == expected
    assert tables["estimator_seeds"]["√PEHE with each"].item() == "1.000; 3.000"


def test_merge_replaces_rows_with_same_key(tmp_path):
    merge_scores(path := tmp_path / "scores.csv", make_scores(auto=[1, 2], bcf=[3]))
    merge_scores(path, make_scores(version="b", auto=[5]))
    assert read_scores(path).pehe.tolist() == [5, 3, 2]
    assert find_mixed_versions(read_scores(path)) == ["auto"]


def test_report_rewrites_tables_and_plot(run_main, tmp_path):
    merge_scores(tmp_path / "scores.csv", make_scores("ihdp", auto=[1, 2], constant=[4, 8]))
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- table: ihdp -->\nstale\n<!-- end table -->\nAfter\n")
    run_main(report.main, "--results {}/scores.csv --page {}/page.md")
    lines = page.read_text("utf-8").splitlines()
    assert (lines[0], lines[-1]) == ("Before", "After")
    assert "stale" not in lines
    assert lines[6].startswith("| `ihdp` | `constant` | 2 | 6.000 ± 2.000 | 0.25 ± 0.00 (2) |")
    assert (tmp_path / "page.png").stat().st_size > 0
