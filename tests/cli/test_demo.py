"""The `cmde demo` command."""

import pytest

from tests.cli.helpers import assert_command_succeeds


@pytest.mark.integration
def test_demo_has_lower_error_than_constant_effect():
    output = assert_command_succeeds("demo")
    rmse, constant_rmse = (float(line[26:31]) for line in output.splitlines()[-2:])
    assert rmse < constant_rmse / 2
