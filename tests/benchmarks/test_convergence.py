"""`python -m benchmarks.convergence` at its smallest size."""

import pytest

from benchmarks.convergence import main
from tests.benchmarks.stand_ins import write_ihdp

pytestmark = pytest.mark.integration


@pytest.mark.usefixtures("stax", "lenient_ranks")
def test_main_compares_readout_training_with_exact_posterior(run_main, tmp_path):
    write_ihdp(tmp_path, column_count=1)  # The synthetic problem also has one column.
    limits = "--max-rows 30 --max-width 8 --max-members 4"
    tables = run_main(main, f"{{}} --methods readout {limits} --plot {{}}/plot.png")
    assert len(tables) == 2
    for table in tables.values():
        assert (list(table.width), list(table.members)) == ([8, 8], [2, 4])
        assert (table.mean_gap < 1).all()
        assert table.sd_ratio.between(0.5, 1.5).all()
    assert (tmp_path / "plot.png").stat().st_size > 0
