"""`python -m benchmarks.speed` at its smallest size."""

import pytest

from benchmarks.speed.__main__ import main
from tests.benchmarks.stand_ins import COLUMN_COUNT, ROW_COUNT

pytestmark = pytest.mark.integration


def test_main_times_fits_and_predictions(run_main, tmp_path):
    options = f"--rows {ROW_COUNT} --columns {COLUMN_COUNT} --in-process --plot {{}}/plot.png"
    tables = run_main(main, f"rows predictions {options}")
    [fit] = tables["rows"].itertuples()
    assert fit.cold > fit.first_fit > 0
    assert fit.warm > 0
    assert fit.pehe < fit.best_constant
    assert tables["predictions"].input_mb.item() == pytest.approx(0.016, rel=0.05)
    assert (tmp_path / "plot.png").stat().st_size > 0


@pytest.mark.usefixtures("stax", "lenient_ranks")
def test_main_times_kernels_that_agree(run_main):
    table = run_main(main, "kernels --rows 8 --in-process")["kernels"]
    assert len(table) == 8
    assert (table.max_difference < 1e-3).all()
