"""The argument parser."""

import subprocess
import sys

import pytest

from cmde_jax.cli.parser import COMMANDS, parse_arguments
from tests.devices import TIMEOUT_SECONDS


@pytest.mark.integration
def test_help_does_not_import_numerical_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "cmde_jax", "--help"]
    result = subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=TIMEOUT_SECONDS
    )
    module_names = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "argparse" in module_names
    assert not module_names & {"jax", "numpy", "pandas"}


@pytest.mark.parametrize("command", COMMANDS)
def test_parse_arguments_prints_help_of_each_command(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments([command, "--help"])
    assert f"usage: cmde {command}" in capsys.readouterr().out
