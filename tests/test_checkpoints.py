"""Training that resumes from checkpoints, in a directory that also holds the user's files."""

import signal
import subprocess
import sys

import jax
import optax
import orbax.checkpoint as ocp
import pytest
from numpy.testing import assert_array_equal

from cmde_jax.checkpoints import CHECKPOINT_SUBDIRECTORY, train_with_checkpoints
from cmde_jax.ensemble import train
from cmde_jax.errors import InputError
from tests.devices import TIMEOUT_SECONDS, TRAIN_OPTIONS, make_problem

pytestmark = pytest.mark.integration

USER_DIRECTORIES = ("0", "2", "007", "999", "5.orbax-checkpoint-tmp", "metadata", "epoch_1")
INTERRUPTED_PROGRAM = """
import os, signal, sys
from cmde_jax import checkpoints
from tests.devices import TRAIN_OPTIONS, make_problem

save = checkpoints.ocp.CheckpointManager.save

def save_and_kill(manager, epoch, **options):
    save(manager, epoch, **options)
    if epoch == 4:  # The asynchronous write of this checkpoint is still in progress.
        os.kill(os.getpid(), signal.SIGKILL)

checkpoints.ocp.CheckpointManager.save = save_and_kill
checkpoints.train_with_checkpoints(sys.argv[1], *make_problem(), every=2, **TRAIN_OPTIONS)
"""


def run_training(directory):
    return train_with_checkpoints(directory, *make_problem(), every=2, **TRAIN_OPTIONS)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_train_with_checkpoints_resumes_after_sigkill(tmp_path):
    command = [sys.executable, "-c", INTERRUPTED_PROGRAM, tmp_path]
    process = subprocess.run(command, check=False, timeout=TIMEOUT_SECONDS)
    assert process.returncode == -signal.SIGKILL
    assert any(tmp_path.glob(f"{CHECKPOINT_SUBDIRECTORY}/epoch_[24]"))

    resumed, history = run_training(tmp_path)
    expected, expected_history = train(*make_problem(), **TRAIN_OPTIONS)
    assert_array_equal(history.training, expected_history.training)
    jax.tree.map(assert_array_equal, resumed.weights, expected.weights)


def test_train_with_checkpoints_rejects_other_data_or_settings(tmp_path):
    run_training(tmp_path)
    key, ensemble, observed = make_problem()
    other_data = observed.replace(y=observed.y[::-1])
    other_settings = {"optimiser": optax.adam(0.02)}
    for data, changes in ((other_data, {}), (observed, other_settings)):
        with pytest.raises(InputError, match="other data or settings"):
            train_with_checkpoints(tmp_path, key, ensemble, data, **TRAIN_OPTIONS | changes)


def test_train_with_checkpoints_preserves_user_files(tmp_path):
    with ocp.CheckpointManager(tmp_path) as manager:
        manager.save(1, args=ocp.args.StandardSave({"step": 1}))
    for name in (*USER_DIRECTORIES, f"{CHECKPOINT_SUBDIRECTORY}/0"):
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
        (tmp_path / name / "notes.txt").write_text(name, "utf-8")
    user_files = read_files(tmp_path)
    run_training(tmp_path)
    assert user_files.items() <= read_files(tmp_path).items()
    assert len(list((tmp_path / CHECKPOINT_SUBDIRECTORY).glob("epoch_*"))) == 1


@pytest.mark.parametrize("is_top_level", [False, True], ids=["current_layout", "layout_of_0.1.0"])
def test_train_with_checkpoints_resumes_without_retraining(tmp_path, monkeypatch, is_top_level):
    expected = run_training(tmp_path)
    if is_top_level:
        [checkpoint] = (tmp_path / CHECKPOINT_SUBDIRECTORY).glob("epoch_*")
        checkpoint.rename(tmp_path / checkpoint.name.removeprefix("epoch_"))
    monkeypatch.delattr(ocp.CheckpointManager, "save")
    jax.tree.map(assert_array_equal, run_training(tmp_path), expected)
