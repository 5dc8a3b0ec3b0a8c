"""The accuracy benchmark's loaders and held-out designs."""

import numpy as np
import pytest

from benchmarks.accuracy.datasets import PUBLIC_BENCHMARKS
from benchmarks.accuracy.held_out_designs import HELD_OUT_DESIGNS
from benchmarks.accuracy.suite import draw_dataset
from tests.benchmarks.stand_ins import write_acic2016, write_acic2017, write_arrays, write_table


def test_acic_one_hot_encodes_text_columns(tmp_path):
    write_acic2016(tmp_path)
    write_table(tmp_path / "acic2016/x.csv.gz", {"age": range(1002), "site": list("AB") * 501})
    assert list(PUBLIC_BENCHMARKS["acic"].load(tmp_path, 1).task.x) == ["age", "site"]
    x = PUBLIC_BENCHMARKS["acic_one_hot"].load(tmp_path, 1).task.x
    assert list(x) == ["age", "site_A", "site_B"]


def test_acic_setting_is_in_sample(tmp_path):
    write_table(tmp_path / "acic2016/x.csv.gz", {"age": [30, 40]})
    arrays = {"t": [[0, 1], [1, 0]], "y": [[1, 2], [3, 4]], "tau": [[5, 6], [7, 8]]}
    write_arrays(tmp_path / "acic2016/more_settings.npz", satt=[6.5, 7.5], **arrays)
    task, effect, _, treated_effect = PUBLIC_BENCHMARKS["acic_settings"].load(tmp_path, 2)
    assert treated_effect == 7.5
    assert task.is_in_sample
    assert (task.t.tolist(), task.y.tolist(), effect.tolist()) == ([1, 0], [3, 4], [[7], [8]])


def test_acic_2017_labels_categorical_columns(tmp_path):
    write_acic2017(tmp_path)
    task, effect, *_ = PUBLIC_BENCHMARKS["acic2017"].load(tmp_path, 2)
    assert set(task.x.x9) == {"level_0", "level_1", "level_2"}
    np.testing.assert_allclose(effect[:, 0], 4 + 4 * task.x.x0)


def test_realcause_follows_published_split(tmp_path):
    rows = np.arange(20)
    draws = {"t": rows % 2, "y0": -rows, "y1": 2 * rows}
    arrays = {key: [0 * values, values] for key, values in draws.items()}
    path = tmp_path / "realcause/realcause_lalonde_psid.npz"
    write_arrays(path, x=rows[:, None], columns=["age"], mu0=rows, mu1=2 * rows, **arrays)
    task, effect, noisy_effect, _ = PUBLIC_BENCHMARKS["realcause_psid"].load(tmp_path, 2)
    train, test = np.split(np.random.default_rng(43).permutation(20), [18])
    np.testing.assert_array_equal(task.x.age, train)
    np.testing.assert_array_equal(task.y, np.where(train % 2, 2 * train, -train))
    np.testing.assert_array_equal(effect[:, 0], test)
    np.testing.assert_array_equal(noisy_effect[:, 0], 3 * test)


def test_grf_index_selects_size_and_draw(tmp_path):
    values = np.array([[0, 0], [0, 1]])
    arrays = dict.fromkeys(("t", "y"), values) | dict.fromkeys(("x", "x_test"), values[..., None])
    arrays = {f"aw2_p10_n1600_{key}": array for key, array in arrays.items()}
    write_arrays(tmp_path / "grf/grf_causal.npz", aw2_p10_n1600_tau_test=3 * values, **arrays)
    assert PUBLIC_BENCHMARKS["grf_aw2"].load(tmp_path, 4).effect.tolist() == [[0], [3]]


@pytest.mark.parametrize("name", HELD_OUT_DESIGNS)
def test_outcomes_have_true_means(name):
    _, t, y, means = draw_dataset(name, 0, 50_000)
    for arm in range(means.shape[1]):
        residuals = (y - means[:, arm])[t == arm]
        assert abs(residuals.mean()) < 4 * residuals.std() / np.sqrt(len(residuals))
