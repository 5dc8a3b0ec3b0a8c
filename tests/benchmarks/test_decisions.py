"""`python -m benchmarks.decisions` at its smallest size."""

import pytest

from benchmarks.decisions import main
from tests.benchmarks.stand_ins import ROW_COUNT

pytestmark = pytest.mark.integration


def test_main_scores_study_with_confounders(run_main):
    scores = run_main(main, f"confounders --count 1 --rows {ROW_COUNT}")["confounders"]
    assert scores["effects' coverage"] > 0.7
    assert 0.2 < scores["average's width"] < 3
    assert scores["pehe"] < scores["pehe of the best constant"]
