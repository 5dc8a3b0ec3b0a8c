"""Fixtures for the tests of the `cmde` command."""

import numpy as np
import pandas as pd
import pytest

from cmde_jax.data.simulate import clinic

pytest.register_assert_rewrite("tests.cli.helpers")


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Change to a directory with a table `data.csv`, and a placeholder for `out/model.npz`."""
    study = clinic(60, seed=0)
    arms = pd.Series(study.T).map({0: "none", 1: "drug"})
    study.X.assign(arm=arms, score=study.Y).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "out").mkdir()
    np.savez(tmp_path / "out/model.npz", np.arange(100.0))
    monkeypatch.chdir(tmp_path)
    return tmp_path
