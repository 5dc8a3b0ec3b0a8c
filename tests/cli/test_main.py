"""The encodings of the standard streams, and the messages for failures."""

import jax
import pytest

from cmde_jax.cli import demo
from tests.cli.helpers import assert_command_is_rejected, run_command, run_stub_command


@pytest.mark.integration
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"PYTHONIOENCODING": "cp1252"}, rb"\u0394weight"),
        ({"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, rb"\u0394weight"),
        ({"PYTHONIOENCODING": "utf-8"}, "Δweight".encode()),
    ],
)
def test_main_prints_non_ascii_column_name(tmp_path, variables, expected):
    body = "print(arguments.outcome); print(arguments.outcome, file=sys.stderr)"
    result = run_stub_command(body, tmp_path, **variables)
    assert result.stdout.strip() == result.stderr.strip() == expected


@pytest.mark.parametrize(
    "error", [MemoryError(), jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: allocating 8 bytes")]
)
def test_main_reports_out_of_memory_with_status_2(monkeypatch, error):
    def raise_error(arguments):
        raise error

    monkeypatch.setattr(demo, "run", raise_error)
    status, output = run_command("demo")
    assert status == 2
    assert "cmde demo: out of memory" in output


@pytest.mark.usefixtures("stax", "working_directory")
def test_main_reports_invalid_plot_suffix_with_status_2():
    assert_command_is_rejected("converge --out new", "must end in")
