"""The output files of the commands."""

import pytest

from cmde_jax.cli.results import REPORT, write_results
from tests.cli.helpers import read_files, write_files


def test_write_results_keeps_old_files_when_writer_fails(tmp_path):
    def fail_to_write(path):
        raise OSError("No space left on device")

    write_files(tmp_path / "out", {"model.npz": "old"})
    with pytest.raises(OSError, match="No space"):
        write_results(tmp_path / "out", {"model.npz": fail_to_write}, "", None)
    assert read_files(tmp_path) == {"out/model.npz": "old"}


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_write_results_keeps_fit_when_report_fails(tmp_path, capsys, error):
    old_files = {"model.npz": "old", REPORT: "old"}

    def fail_to_report(path):
        assert "The summary" in capsys.readouterr().out
        assert read_files(tmp_path) == old_files
        raise error

    write_files(tmp_path, old_files)
    writers = {"model.npz": lambda path: path.write_text("new", "utf-8")}
    with pytest.raises(error):
        write_results(tmp_path, writers, "The summary", fail_to_report)
    assert read_files(tmp_path) == {"model.npz": "new"}
