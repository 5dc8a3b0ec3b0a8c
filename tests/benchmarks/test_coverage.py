"""`python -m benchmarks.coverage` at its smallest size."""

import pytest

from benchmarks.coverage.__main__ import main


@pytest.mark.integration
def test_main_scores_population_and_sample_averages(run_main):
    table = run_main(main, "population --count 1")["population"]
    assert list(table.index) == ["average", "sample average"]
    assert table.truth["average"] == 1
    assert (table.rmse < table.width).all()
    assert table.width["sample average"] < table.width["average"] < 1


def test_main_rejects_count_of_zero(run_main, capsys):
    with pytest.raises(SystemExit):
        run_main(main, "--count 0")
    assert "expected a positive integer, received '0'" in capsys.readouterr().err
