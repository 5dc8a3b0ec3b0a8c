"""`python -m benchmarks.studies` at its smallest size."""

import re

import numpy as np
import pytest

from benchmarks.studies import main
from tests.benchmarks.stand_ins import select_factual, simulate_rows, write_table

pytestmark = pytest.mark.integration


def test_main_prints_adjusted_and_unadjusted_effects(run_main, tmp_path, capsys):
    x, t, outcomes, means = simulate_rows(60, 1)
    y = select_factual(outcomes, t)
    table = x.assign(messages=np.where(t, "Neighbors", "Control"), primary2006=y)
    write_table(tmp_path / "real/social_pressure.csv.gz", table)
    run_main(main, "{} social_pressure --no-report --out {}/results")
    pattern = r"arm Neighbors: (\S+) .* difference in means (\S+)\nsocial_pressure: \d+ s\n"
    ate, difference = map(float, re.search(pattern, capsys.readouterr().out).groups())
    assert ate == pytest.approx(np.diff(means).mean(), abs=0.3)
    assert difference == pytest.approx(y[t == 1].mean() - y[t == 0].mean(), rel=1e-3)
    assert (tmp_path / "results/social_pressure/model.npz").exists()
