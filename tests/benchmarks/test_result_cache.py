"""The key of the benchmarks' result cache."""

from pathlib import Path

import pytest

from benchmarks.accuracy.suite import simulate_problem
from benchmarks.result_cache import get_result_path

TASK = simulate_problem("survey", 1, 20).task
CONFIGURATION = {"tree_count": 500, "versions": {"grf": "2.6.1"}}


def get_path(task=TASK, configuration=CONFIGURATION):
    return get_result_path(Path(), "grf", "survey-1", task, configuration)


@pytest.mark.parametrize(
    "change",
    [
        {"x": TASK.x.assign(x0=0.0)},
        {"x": TASK.x.assign(x3="a")},
        {"t": 1 - TASK.t},
        {"y": TASK.y + 1e-9},
        {"x_test": TASK.x_test.iloc[1:]},
    ],
)
def test_key_depends_on_each_input(change):
    assert get_path(TASK._replace(**change)) != get_path()


@pytest.mark.parametrize("change", [{"tree_count": 2000}, {"versions": {"grf": "2.6.2"}}])
def test_key_depends_on_configuration(change):
    assert get_path(configuration=CONFIGURATION | change) != get_path()


def test_equal_inputs_have_same_key():
    task = simulate_problem("survey", 1, 20).task
    assert get_path(task, dict(reversed(CONFIGURATION.items()))) == get_path()
