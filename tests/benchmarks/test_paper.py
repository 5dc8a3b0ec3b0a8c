"""`python -m benchmarks.paper` at its smallest size."""

import pytest

from benchmarks.paper import training
from benchmarks.paper.__main__ import main
from tests.benchmarks import stand_ins


@pytest.mark.parametrize(
    ("experiment", "metric", "expected"),
    [
        ("synthetic", "√PEHE", 1),
        ("acic2019", "√PEHE", 8**0.5),
        ("twins", "√PEHE", 1),
        ("jobs", "policy risk", 1),
        ("star", "average's error", 2),
        ("covid", "√PEHE", 2),
    ],
)
def test_main_scores_zero_effect(run_main, tmp_path, experiment, metric, expected):
    if experiment != "synthetic":
        getattr(stand_ins, f"write_{experiment}")(tmp_path)
    scores = run_main(main, f"{experiment} {{}} --cache {{}}/cache --count 1 --methods")
    assert scores.set_index("method")[metric]["zero"] == pytest.approx(expected, rel=0.1)


@pytest.mark.integration
def test_main_fits_tabular_methods(run_main, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "MAX_EVALUATION_COUNT", 2)
    stand_ins.write_jobs(tmp_path)
    methods = ["auto", "tarnet"]
    scores = run_main(main, f"jobs {{}} --cache {{}}/cache --count 1 --methods {' '.join(methods)}")
    risks = scores.set_index("method")["policy risk"]
    assert list(risks.index) == ["zero", "treat all", *methods]
    assert (risks[methods] < 0.1).all()


def test_main_scores_each_fashion_variant(run_main, tmp_path):
    stand_ins.write_fashion(tmp_path)
    scores = run_main(main, "fashion {} --cache {}/cache --count 3 --rows 100 --methods")
    errors = scores.pivot(index="setting", columns="method", values="√PEHE")
    assert list(errors.index) == ["hidden_class", "no_information", "smooth"]
    assert (errors["best constant"] < errors["zero"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [("--methods pixel_gp", "--methods for jobs must be among"), ("--rows 5", "--rows applies")],
)
def test_main_rejects_option_of_other_experiment(run_main, capsys, options, message):
    with pytest.raises(SystemExit):
        run_main(main, f"jobs {{}} {options}")
    assert message in capsys.readouterr().err
