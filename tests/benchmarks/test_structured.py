"""`python -m benchmarks.structured` and its dose benchmark at their smallest size."""

import pytest

from benchmarks.structured import dose, simulators
from benchmarks.structured.__main__ import main
from tests.benchmarks.stand_ins import ROW_COUNT, write_tcga_and_qm9

SIZE_OPTIONS = f"--count 1 --rows {ROW_COUNT} --treatments 10"
COMMAND = f"small_world {SIZE_OPTIONS} --cache {{}}/cache --plot {{}}/plot.png"


@pytest.mark.integration
def test_main_scores_sin_and_baselines(run_main, tmp_path):
    table = run_main(main, f"{COMMAND} --methods auto baselines").loc[10.0]
    assert list(table.index) == ["auto", "cat", "gnn", "graphite"]
    assert table.WPEHE.notna().all()
    assert table.WPEHE["auto"] < 1  # 1 is the score of predicting no effect.
    assert table["coverage, seen"]["auto"] > 0.8
    assert (tmp_path / "plot.png").stat().st_size > 0


@pytest.mark.integration
def test_main_scores_published_sin(run_main):
    table = run_main(main, f"{COMMAND} --methods published").loc[10.0]
    assert list(table.index) == ["published"]
    assert 0 < table.WPEHE["published"] < float("inf")


@pytest.mark.integration
def test_dose_main_scores_sin(run_main):
    table = run_main(dose.main, f"--count 1 --rows {ROW_COUNT} --no-peers --cache {{}}/cache")
    assert table.error["sin"] < 0.6 * table.error["zero"]
    assert table.coverage["sin"] > 0.8


def test_simulate_molecules_limits_size_and_scores_only_differences(tmp_path):
    write_tcga_and_qm9(tmp_path, simulators.QM9_PROPERTIES)
    problem = simulators.simulate_molecules(tmp_path, 0, train_count=50, treatment_count=12)
    assert (len(problem.task.y), len(problem.task.treatments)) == (50, 12)
    assert simulators.compute_pehe(problem, problem.means + 1, 6, weighted=True) < 1e-10
    assert simulators.compute_pehe(problem, 0 * problem.means, 6, weighted=True) > 1e-6
