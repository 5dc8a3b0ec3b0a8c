"""The standard convergence checks, and the command that reports them."""

import jax
import pandas as pd
import pytest

from cmde_jax.cli import main
from cmde_jax.convergence import slope, standard

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("lenient_ranks")]


@pytest.fixture(scope="module")
def prior_table(stax):
    with jax.numpy_rank_promotion("allow"):
        return standard.check_prior_convergence(jax.random.key(0))


@pytest.fixture(scope="module")
def posterior_table(stax):
    with jax.numpy_rank_promotion("allow"):
        return standard.check_posterior_convergence(jax.random.key(0))


@pytest.mark.parametrize(
    "form", [*standard.build_paper_forms(), "default", "image × table", "unit × graph"]
)
def test_covariance_error_decays_as_inverse_root_of_member_count(prior_table, form):
    rows = prior_table.query("prior == @form")
    assert slope(rows) == pytest.approx(-0.5, abs=0.1)
    assert rows.error.iloc[-1] < 0.02
    assert rows.passed.all()


def test_deep_network_bias_and_kurtosis_decrease_with_width(prior_table):
    rows = prior_table.query("prior == '3 hidden layers'")
    for distance in (rows.bias, rows["kurtosis"]):
        assert distance.is_monotonic_decreasing
        assert distance.iloc[-1] < distance.iloc[0] / 5


@pytest.mark.parametrize(("method", "max_sd_gap"), [("read-out", 0.1), ("all layers", 0.2)])
def test_anchored_members_converge_to_posterior_samples(posterior_table, method, max_sd_gap):
    narrow, wide = posterior_table.query("method == @method and members == 32").itertuples()
    assert wide.mean_gap < min(0.1, narrow.mean_gap / 2)
    assert wide.sd_gap < max_sd_gap  # 32 independent pairs estimate a standard deviation to 12%.


def test_paper_risk_underestimates_posterior_std(posterior_table):
    assert posterior_table.query("method == 'eq. 28'").sd_ratio.item() < 0.5


@pytest.mark.parametrize("failing_index", [None, 0, 1])
def test_converge_command_prints_plots_and_reports_failure(
    prior_table, posterior_table, failing_index, monkeypatch, tmp_path, capsys
):
    tables = [prior_table.copy(), posterior_table.copy()]
    if failing_index is not None:
        tables[failing_index]["passed"] &= pd.Series(tables[failing_index].index != 5)
    monkeypatch.setattr(standard, "check_prior_convergence", lambda key: tables[0])
    monkeypatch.setattr(standard, "check_posterior_convergence", lambda key: tables[1])
    assert main(["converge", "--out", str(tmp_path / "plot.png")]) == (failing_index is not None)
    assert "2 modalities" in capsys.readouterr().out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
