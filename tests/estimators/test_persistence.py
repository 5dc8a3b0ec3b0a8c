"""Saving, loading, copying and pickling of a fitted `CMDE`."""

import copy
import json
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

from cmde_jax import CMDE, InputError, load
from cmde_jax.data.simulate import clinic
from tests.estimators.studies import fit_clinic, simulate_trial

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("engine", ["exact", "ensemble"])
def test_load_and_deepcopy_preserve_predictions(engine, tmp_path):
    _, estimator = fit_clinic(0, engine)
    new_x = clinic(100, seed=100).X
    estimator.save(tmp_path / "model")
    for restored in (load(tmp_path / "model"), copy.deepcopy(estimator)):
        assert repr(restored) == repr(estimator)
        assert_allclose(restored.effects(new_x), estimator.effects(new_x), atol=1e-9)
        assert_allclose(restored.ate_interval(), estimator.ate_interval(), atol=1e-9)


def test_pickle_preserves_the_precision_of_a_nearly_noiseless_model(tmp_path):
    X, T, noise, _ = simulate_trial(0)
    estimator = copy.deepcopy(CMDE()).fit(X.a + T + 0.003 * noise, T, X=X)
    joblib.dump(estimator, tmp_path / "model")
    for restored in (pickle.loads(pickle.dumps(estimator)), joblib.load(tmp_path / "model")):
        assert_allclose(restored.effects(X), estimator.effects(X), atol=1e-9)
    assert pickle.loads(pickle.dumps(CMDE(seed=3))).seed == 3


def test_save_preserves_the_existing_file_on_failure(tmp_path, monkeypatch):
    def write_partially(file, **arrays):
        file.write(b"partial")
        raise OSError("No space left on device")

    _, estimator = fit_clinic(0, "ensemble")
    (tmp_path / "model").write_text("existing", "utf-8")
    monkeypatch.setattr(np, "savez", write_partially)
    with pytest.raises(OSError, match="No space"):
        estimator.save(tmp_path / "model")
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == ["existing"]


def test_load_rejects_truncated_unrelated_and_newer_files(tmp_path):
    fit_clinic(0, "ensemble")[1].save(tmp_path / "model")
    (tmp_path / "truncated").write_bytes((tmp_path / "model").read_bytes()[:5000])
    np.savez(tmp_path / "unrelated.npz", a=np.ones(2))
    np.savez(tmp_path / "pickled.npz", manifest=np.array({}, dtype=object))
    for name in ("truncated", "unrelated.npz", "pickled.npz"):
        with pytest.raises(InputError, match="not a cmde_jax model"):
            load(tmp_path / name)
    manifest = json.dumps({"format": "cmde_jax", "version": 99})
    np.savez(tmp_path / "newer.npz", manifest=np.bytes_(manifest))
    with pytest.raises(InputError, match="Upgrade"):
        load(tmp_path / "newer.npz")
