"""Functions that run the `cmde` command and inspect its files."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path

from cmde_jax.cli import main
from tests.devices import TIMEOUT_SECONDS

REPOSITORY_ROOT = Path(__file__).parents[2]

# Runs `main` with a replacement for `cmde fit`, so that no model is fitted.
STUB_PROGRAM = """
import sys, types
from cmde_jax.cli import main

def run(arguments):
    {body}

sys.modules["cmde_jax.cli.fit"] = types.SimpleNamespace(run=run)
sys.exit(main())
"""


def run_command(command):
    """Return the exit status of `cmde command`, and its stdout and stderr as one string."""
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(output):
        return main(command.split()), output.getvalue()


def assert_command_succeeds(command):
    """Assert that `cmde command` exits with status 0, and return its output."""
    status, output = run_command(command)
    assert status == 0, output
    return output


def run_stub_command(body, home_directory, **variables):
    """Run the statement `body` as `cmde fit`, in a process with the environment `variables`."""
    environment = {name: value for name, value in os.environ.items() if "JAX_" not in name}
    environment |= {"HOME": str(home_directory), "XDG_CACHE_HOME": str(home_directory), **variables}
    arguments = ["fit", "data.csv", "--treatment", "t", "--outcome", "Δweight", "--out", "out"]
    command = [sys.executable, "-c", STUB_PROGRAM.format(body=body), *arguments]
    return subprocess.run(
        command,
        env=environment,
        cwd=REPOSITORY_ROOT,
        capture_output=True,
        check=True,
        timeout=TIMEOUT_SECONDS,
    )


def assert_command_is_rejected(command, message):
    """Assert that `command` exits with status 2 and `message`, and modifies no file."""

    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in Path.cwd().rglob("*")}

    expected_times = get_modification_times()
    status, output = run_command(command)
    assert status == 2
    assert message in output
    assert get_modification_times() == expected_times


def write_files(directory, contents):
    """Write each text of `contents` to its path relative to `directory`."""
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, "utf-8")


def read_files(directory):
    """Return the text of each file under `directory`, by relative path."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_text("utf-8") for path in paths}
