"""`python -m benchmarks.averages` at its smallest size."""

import pytest

from benchmarks.averages import main
from tests.benchmarks.stand_ins import ROW_COUNT

pytestmark = pytest.mark.integration


def test_main_shows_less_bias_than_difference_in_means(run_main):
    scores = run_main(main, f"--designs confounded --count 1 --rows {ROW_COUNT}")
    assert list(scores.target) == ["all", "treated", "x2 > 0"]
    assert (scores.bias.abs() < 0.5 * scores["bias unadjusted"]).all()
    assert scores.width.between(0.2, 3).all()
