"""`python -m benchmarks.ablations` at its smallest size."""

import pytest

from benchmarks.ablations import VARIANTS, main
from tests.benchmarks.stand_ins import ROW_COUNT

pytestmark = pytest.mark.integration


def test_main_scores_a_different_fit_for_each_variant(run_main):
    table = run_main(main, f"{{}} --problems strong --count 1 --rows {ROW_COUNT}").loc["strong"]
    assert list(table.index) == list(VARIANTS)
    assert table.error.is_unique
    assert (table.error < table["error of the best constant"]).all()
