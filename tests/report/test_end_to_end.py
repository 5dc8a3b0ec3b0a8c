"""The report's conclusions on data that supports none."""

import numpy as np
import pytest
from scipy.stats import binomtest

from cmde_jax import CMDE, evaluation
from cmde_jax.data.simulate import clinic

pytestmark = [
    pytest.mark.integration,
    pytest.mark.filterwarnings("ignore::cmde_jax.errors.OverlapWarning"),
]


def render_report(estimator, directory):
    estimator.report(directory / "report.html")
    return (directory / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_report_finds_heterogeneity_in_a_constant_effect_at_the_nominal_rate(tmp_path):
    """The report follows the weighted slope's test, so only the smallest p-value is rendered."""
    models = []
    p_values = []
    for study in (clinic(400, seed=seed) for seed in range(6)):  # The README's shape.
        models.append(CMDE().fit(study.Y - study.T * (study.effect - 2), study.T, X=study.X))
        tests = evaluation.heterogeneity_tests(evaluation.held_out(models[-1])).set_index("test")
        p_values.append(tests.p_value["weighted_slope"])
    is_rejected = np.less(p_values, 0.05)
    assert binomtest(is_rejected.sum(), len(models), 0.05, "greater").pvalue > 0.005
    index = np.argmin(p_values)
    page = render_report(models[index], tmp_path)
    assert ("shows no heterogeneity" in page) != is_rejected[index]


def test_report_of_ten_rows_states_its_uncertainty(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10, 14))
    t = np.arange(10) % 2
    page = render_report(CMDE().fit(rng.normal(x[:, 0] + 2 * t), t, X=x), tmp_path)
    assert "too few rows to check" in page
    assert "very uncertain" in page
