"""Atomic replacement of the files in an output directory."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cmde_jax.cli.staging import open_transaction
from tests.cli.helpers import REPOSITORY_ROOT, read_files, write_files
from tests.devices import TIMEOUT_SECONDS

NAMES = ("shared", "old_only", "new_only", "summary")
OLD = {"shared": "old", "old_only": "old", "summary": "old"}
NEW = {"shared": "new", "new_only": "new", "summary": "new"}
USER_FILES = {"data.csv": "input", "notes/todo.txt": "text"}
KILLED_COMMIT = f"""
import itertools, os, pathlib, signal, sys
from cmde_jax.cli.staging import open_transaction

counter = itertools.count()
def kill_at_operation(event, arguments):
    if event in ("os.rename", "os.remove", "os.link", "os.symlink", "os.rmdir"):
        if next(counter) == int(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)

with open_transaction(pathlib.Path("."), {NAMES}) as transaction:
    for name, text in {NEW}.items():
        (transaction.new_directory / name).write_text(text, "utf-8")
    sys.addaudithook(kill_at_operation)
    transaction.commit()
"""


def commit_files(directory, contents):
    with open_transaction(directory, NAMES) as transaction:
        write_files(transaction.new_directory, contents)
        transaction.commit()


@pytest.mark.integration
@pytest.mark.skipif(os.name != "posix", reason="The guarantee needs symbolic links.")
def test_commit_is_atomic_under_sigkill_at_every_operation(tmp_path):
    snapshots = []
    for index in itertools.count():
        directory = tmp_path / str(index) / "out"
        write_files(directory, OLD | USER_FILES)
        command = [sys.executable, "-c", KILLED_COMMIT, str(index)]
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)}
        process = subprocess.run(command, cwd=directory, env=environment, timeout=TIMEOUT_SECONDS)
        snapshots.append(read_files(directory))
        assert snapshots[-1] in (OLD | USER_FILES, NEW | USER_FILES)
        with open_transaction(directory, NAMES):
            pass
        assert read_files(directory) == snapshots[-1]
        assert not any(path.is_symlink() for path in directory.iterdir())
        assert list(directory.parent.iterdir()) == [directory]
        if process.returncode != -signal.SIGKILL:
            break
    assert process.returncode == 0
    assert (snapshots[0], snapshots[-1]) == (OLD | USER_FILES, NEW | USER_FILES)


@pytest.mark.parametrize("case", ["symlink", "mount", "read_only_parent", "no_links"])
def test_commit_keeps_directory_and_user_files(tmp_path, monkeypatch, case):
    def raise_unsupported(*_):
        raise OSError("Operation not supported")

    directory = argument = tmp_path / "parent/out"
    write_files(directory, OLD | USER_FILES | {".0123abcd..4567cdef.summary": "temporary"})
    inode = directory.stat().st_ino
    if case == "symlink":
        argument = tmp_path / "link"
        argument.symlink_to(directory)
    elif case == "mount":
        monkeypatch.setattr(os.path, "ismount", lambda path: True)
    elif case == "read_only_parent":
        monkeypatch.setattr(os, "access", lambda path, mode: path != directory.parent)
    else:
        monkeypatch.setattr(Path, "symlink_to", raise_unsupported)
    commit_files(argument, NEW)
    assert read_files(directory) == NEW | USER_FILES
    assert directory.stat().st_ino == inode
    assert not list(tmp_path.rglob(".*"))


def test_commit_creates_missing_directory(tmp_path):
    commit_files(tmp_path / "parent/out", NEW)
    assert read_files(tmp_path / "parent") == {f"out/{name}": text for name, text in NEW.items()}
