"""`python -m benchmarks.accuracy` at its smallest size."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy import cmde
from benchmarks.accuracy.__main__ import main
from benchmarks.accuracy.arguments import parse_arguments
from benchmarks.accuracy.held_out_designs import HELD_OUT_DESIGNS
from benchmarks.accuracy.results import merge_scores, read_scores
from benchmarks.accuracy.runs import select_datasets
from benchmarks.accuracy.tables import build_tables
from tests.benchmarks.stand_ins import ROW_COUNT, write_acic2016, write_acic2017, write_ihdp

OPTIONS = f"{{}} --count 1 --rows {ROW_COUNT} --cache {{}}/cache --results {{}}/scores.csv"
# A stand-in for the release, which has no `likelihood_`. Its effect is 7 in every row.
RELEASE_SOURCE = """
import pandas as pd

class CMDE:
    engine_ = "exact"
    def __init__(self, seed, engine): pass
    def fit(self, Y, T, X): return self
    def effects(self, X): return pd.DataFrame([[7.0, 6.0, 8.0]] * len(X))
"""


@pytest.fixture
def fits(monkeypatch):
    """Replace `run_cmde` with a stub whose effect is its seed plus 1, and return its calls."""
    calls = []

    def run_stub(task, engine, seed):
        calls.append((engine, seed))
        effect = np.full((len(task.x_test), 1), (seed + 1.0) * (3 if engine == "ensemble" else 1))
        engine = "exact" if engine == "auto" else engine
        return cmde.CMDEEstimate(effect, effect - 1, effect + 1, engine, "Stub", np.zeros(3))

    monkeypatch.setattr(cmde, "run_cmde", run_stub)
    return calls


def list_datasets(command):
    return select_datasets(parse_arguments(f"data {command}".split()))


@pytest.mark.integration
def test_main_scores_public_benchmarks(run_main, tmp_path):
    for write_files in (write_ihdp, write_acic2016, write_acic2017):
        write_files(tmp_path)
    scores = run_main(main, f"{OPTIONS} --problems ihdp acic acic2017").set_index("problem")
    assert list(scores.index) == ["acic", "acic2017", "ihdp"]
    assert (scores.pehe < 0.5).all()  # The best constant's is 2.
    assert (scores.coverage > 0.8).all()
    assert (scores.width < 2).all()
    assert scores.likelihood.notna().all()
    assert list(scores.treated_error.dropna().index) == ["acic2017"]
    assert scores.treated_error.acic2017 < 0.1


def test_main_fits_each_estimator_seed_once(run_main, fits, tmp_path):
    run_main(main, f"{OPTIONS} --problems no_effect")
    run_main(main, f"{OPTIONS} --problems no_effect --estimator-seeds 0 1")
    assert fits == [("auto", 0), ("auto", 1)]
    scores = read_scores(tmp_path / "scores.csv")
    assert scores.pehe.tolist() == [1, 2]
    assert scores.interval_score.tolist() == [2, 42]


def test_other_engine_is_compared_with_default_engine(run_main, fits):
    scores = run_main(main, f"{OPTIONS} --problems no_effect --methods other_engine auto")
    assert fits == [("auto", 0), ("ensemble", 0)]
    assert build_tables(scores)["engines"]["Ensemble over exact"].item() == "3.00"


def test_failed_fit_does_not_stop_other_fits(run_main, fits, monkeypatch, tmp_path):
    run_stub = cmde.run_cmde

    def fail_on_first_seed(task, engine, seed):
        if seed == 0:
            raise FloatingPointError
        return run_stub(task, engine, seed)

    monkeypatch.setattr(cmde, "run_cmde", fail_on_first_seed)
    with pytest.raises(SystemExit, match="At least one fit failed"):
        run_main(main, f"{OPTIONS} --problems no_effect --estimator-seeds 0 1")
    assert read_scores(tmp_path / "scores.csv").estimator_seed.tolist() == [1]


def test_main_reads_peers_from_committed_scores(run_main, fits, monkeypatch, tmp_path):
    record = {"problem": "no_effect", "dataset": 1, "estimator_seed": 0, "pehe": 9.0}
    committed = pd.DataFrame([record | {"method": method} for method in ("bcf", "other_engine")])
    merge_scores(tmp_path / "committed.csv", committed)
    monkeypatch.setattr("benchmarks.accuracy.__main__.RESULTS_PATH", tmp_path / "committed.csv")
    command = "--problems no_effect --count 1 --cache {}/cache --results {}/scores.csv"
    assert run_main(main, command).set_index("method").pehe.to_dict() == {"auto": 1, "bcf": 9}


@pytest.mark.integration
def test_release_is_imported_from_its_directory(run_main, tmp_path):
    (tmp_path / "release/cmde_jax").mkdir(parents=True)
    (tmp_path / "release/cmde_jax/__init__.py").write_text(RELEASE_SOURCE)
    command = f"{OPTIONS} --problems no_effect --methods release --release {{}}/release"
    assert run_main(main, command).pehe.item() == 7


def test_main_reports_empty_cache(run_main):
    with pytest.raises(SystemExit, match="no scores of the selected data sets"):
        run_main(main, f"{OPTIONS} --problems tiny --cached")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("--problems ihdp", "require data"),
        ("--problems tiny --methods release", "requires --release"),
        ("--problems tiny --rows 50", "--results must not be"),
        ("--problems tiny --shard 3/2", "expected I/N"),
        ("--problems tiny --indices 11", "select no data set"),
    ],
)
def test_invalid_options_are_rejected(command, message, capsys):
    with pytest.raises(SystemExit):
        parse_arguments(command.split())
    assert message in capsys.readouterr().err


def test_datasets_are_ordered_by_seed():
    expected = [("tiny", 1), ("large", 1), ("tiny", 2), ("large", 2), ("tiny", 3)]
    assert list_datasets("--problems tiny large --count 3") == expected


def test_shards_partition_datasets():
    first, second = (list_datasets(f"--tier quick --shard {number}/2") for number in (1, 2))
    assert sorted(first + second) == sorted(list_datasets("--tier quick"))
    assert abs(len(first) - len(second)) < 20


@pytest.mark.parametrize("command", ["", "--tier quick"])
def test_held_out_designs_require_their_tier(command):
    assert not {name for name, _ in list_datasets(command)} & set(HELD_OUT_DESIGNS)
