"""Execute the Python blocks of the README and docs/, and check the notebooks' results."""

import os
import re
from textwrap import dedent

import nbformat
import pytest
from nbclient import NotebookClient

from tests.cli.helpers import REPOSITORY_ROOT

CELL_TIMEOUT_SECONDS = 600
STUDY_CELL_TIMEOUT_SECONDS = 900
PAGE_PATHS = sorted(REPOSITORY_ROOT.glob("docs/**/*.md"))
NOTEBOOK_PATHS = sorted(REPOSITORY_ROOT.glob("notebooks/*.ipynb"))
# Each runs as a last cell of its notebook, and so reads the notebook's variables.
NOTEBOOK_ASSERTIONS = {
    "after_training": """
        assert table.mean_gap.max() < 0.5, table  # At this width, the mean has a visible bias.
        assert table.sd_ratio.between(0.8, 1.25).all(), table
    """,
    "before_training": """
        assert table.passed.all(), table
        assert np.abs(panels["2,000 members"] - kernel).max() < 0.15 * kernel.max()
    """,
    "images": """
        assert np.sqrt(np.mean((effect - truth) ** 2)) < 0.4 * truth.std()
        assert np.mean((lower < truth) & (truth < upper)) > 0.9
        assert np.mean(upper - lower) < 2 * truth.std()
    """,
    "molecules": """
        observed, constant, selected, optimal = outcomes.values()
        assert selected - constant > 0.7 * (optimal - constant), outcomes
    """,
    "paper_figures": """
        mean = np.asarray(cmgp.moments(jnp.linspace(-2, 2, 100)[:, None]).mean)
        assert np.abs(mean[:, 1] - mean[:, 0] - 1).max() < 0.1
        assert np.isfinite(ensemble.moments(grid).mean).all()
    """,
    "quick_start": """
        low, high = est.ate_interval()
        assert low < 3.45 < high < low + 8, (low, high)  # All the rows give 3.45 kg.
    """,
}


def extract_python_blocks(path):
    return "\n".join(re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL))


def count_plots(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.integration
@pytest.mark.usefixtures("lenient_ranks")
@pytest.mark.parametrize(
    "path",
    [REPOSITORY_ROOT / "README.md", *filter(extract_python_blocks, PAGE_PATHS)],
    ids=lambda path: path.stem,
)
def test_page_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = extract_python_blocks(path)
    assert source
    exec(source, {})


@pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.stem)
def test_notebook_is_committed_with_plots(path):
    assert count_plots(nbformat.read(path, as_version=4)) > 0


@pytest.mark.integration
@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.stem)
def test_notebook_reproduces_results(path, monkeypatch):
    monkeypatch.setenv("CMDE_QUICK", "1")  # The notebooks then use a reduced size.
    notebook = nbformat.read(path, as_version=4)
    committed_plot_count = count_plots(notebook)
    notebook.cells.append(nbformat.v4.new_code_cell(dedent(NOTEBOOK_ASSERTIONS[path.stem])))
    executed = NotebookClient(notebook, timeout=CELL_TIMEOUT_SECONDS).execute()
    assert count_plots(executed) == committed_plot_count


@pytest.mark.integration
@pytest.mark.skipif("CMDE_DATA" not in os.environ, reason="CMDE_DATA must name the studies' data")
@pytest.mark.parametrize(
    "path", sorted(REPOSITORY_ROOT.glob("notebooks/studies/*.ipynb")), ids=lambda path: path.stem
)
def test_study_notebook_writes_its_report(path, tmp_path):
    for directory in ("docs/reports", "notebooks/studies"):
        (tmp_path / directory).mkdir(parents=True)
    resources = {"metadata": {"path": tmp_path / "notebooks/studies"}}
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=STUDY_CELL_TIMEOUT_SECONDS, resources=resources).execute()
    assert "Whom to treat" in (tmp_path / f"docs/reports/{path.stem}.html").read_text("utf-8")
