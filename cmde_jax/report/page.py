"""The report: one self-contained HTML page, which starts with the main result."""

import base64
import contextlib
import io
import os
import warnings
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from cmde_jax import evaluation
from cmde_jax._utils import formatting
from cmde_jax._utils.files import write_atomically
from cmde_jax._version import __version__
from cmde_jax.causal.averages import Averages
from cmde_jax.errors import InputError
from cmde_jax.evaluation import Goal, HeldOut
from cmde_jax.evaluation.frames import decode_covariates
from cmde_jax.evaluation.protocol import FittedEstimator
from cmde_jax.report import plots

ALPHA = 0.05
TOP_COLUMN_COUNT = 2  # The most important columns get an effect curve and subgroups.
MAX_PROJECTED_COLUMN_COUNT = 12  # The linear projection uses at most this many columns.
MAX_LEVEL_COUNT = 8  # A column with more levels gets neither subgroups nor regression terms.
# `policy_values` refits these two policies for each fold, so they are not the printed tree.
METHOD_NAMES = {"best arm": "separate models, row by row", "tree": "separate models, by rules"}

# The values that one section of the template `page.html` reads, by name.
Section = dict[str, Any]


def write_report(
    estimator: FittedEstimator, path: str | os.PathLike[str], *, goal: Goal | None = None
) -> None:
    """Write the report as one self-contained HTML page.

    Args:
        estimator: A fitted `CMDE`.
        path: The file to write. It is replaced atomically.
        goal: Whether higher or lower outcomes are better, with any costs and budget. If it is
            None, the page has no policy.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cmde_jax.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(formatting=formatting, plots=plots, to_data_url=_to_data_url)
    template = environment.get_template("page.html")
    with write_atomically(path) as temporary_path:
        sections = _compute_sections(estimator, goal)
        page = template.render(sections, estimator=estimator, goal=goal, version=__version__)
        temporary_path.write_text(page, encoding="utf-8")


def _compute_sections(estimator: FittedEstimator, goal: Goal | None) -> dict[str, Any]:
    """Return the template's variables. A section that does not apply is None."""
    study = estimator.model_.study
    has_covariates = bool(estimator.covariates_)
    if goal is not None:
        goal.prices(study.arms)  # Validate the costs before the held-out fits.
    held_out = None
    with contextlib.suppress(InputError):  # There may be too few rows to hold any out.
        held_out = evaluation.held_out(estimator) if has_covariates else None
    return {
        "study": study,
        "engine": estimator.model_.engine,
        "averages": _summarize_averages(estimator),
        "overlap_warnings": estimator.model_.identification.list_warnings(),
        "overlap": evaluation.overlap(estimator),
        "balance": evaluation.balance(estimator),
        "sensitivity": evaluation.sensitivity(estimator),
        "heterogeneity": _summarize_heterogeneity(estimator) if has_covariates else None,
        "policy": _summarize_policy(estimator, goal, held_out) if has_covariates and goal else None,
        "validation": _summarize_validation(held_out) if held_out else None,
    }


def _summarize_averages(estimator: FittedEstimator) -> list[dict[str, Any]]:
    """Return the rows of `estimator.summary()`, each with its arm's effect on the treated."""
    study = estimator.model_.study
    rows = estimator.summary().to_dict("records")
    for arm, row in enumerate(rows, start=1):
        mask = study.t == arm
        averages = Averages.from_training_weights(estimator.model_, study.sampling.weights * mask)
        row["row_count"] = mask.sum()
        row["att"] = np.array(averages.estimate_effect(0, arm, ALPHA), float)
        ratios = [row.get("risk_ratio", 0), row.get("risk_ratio_upper", 0)]
        row["has_unbounded_ratio"] = not np.isfinite(ratios).all()
    return rows


def _summarize_heterogeneity(estimator: FittedEstimator) -> Section:
    """Return the importances, and the curves, subgroups and projection of the top columns."""
    importance = evaluation.importance(estimator)
    table = decode_covariates(estimator.model_.study)
    ranking = importance.groupby("column").spread.max().sort_values(ascending=False).index
    level_counts = table.select_dtypes("category").nunique()
    names = [name for name in ranking if name in table]
    groupable = [name for name in names if level_counts.get(name, 0) <= MAX_LEVEL_COUNT]
    curves = {name: evaluation.effect_curve(estimator, name) for name in names[:TOP_COLUMN_COUNT]}
    groups = {name: evaluation.subgroups(estimator, name) for name in groupable[:TOP_COLUMN_COUNT]}
    section = {"importance": importance, "curves": curves, "subgroups": groups}
    if projected := groupable[:MAX_PROJECTED_COLUMN_COUNT]:
        with contextlib.suppress(InputError):  # There may be too few rows for the terms.
            section["projection"] = evaluation.projection(estimator, projected)
    return section


def _summarize_policy(estimator: FittedEstimator, goal: Goal, held_out: HeldOut | None) -> Section:
    """Return the rules of the policy tree with their totals, and the held-out policy values."""
    arms = estimator.model_.study.arms
    rules = evaluation.policy_tree(estimator, goal).rules()
    arm_costs = dict(zip(arms.labels, goal.prices(arms), strict=True))
    values = evaluation.policy_values(held_out, goal) if held_out else None
    return {
        "rules": rules,
        "arm_costs": arm_costs,
        "treated_fraction": rules.share[rules.arm != arms.labels[0]].sum(),
        "mean_cost": rules.share @ rules.arm.map(arm_costs),
        "method_values": None if values is None else values.replace({"policy": METHOD_NAMES}),
    }


def _summarize_validation(held_out: HeldOut) -> Section:
    """Return the held-out checks, and the arms whose weighted slope passes Bonferroni's test."""
    tests = evaluation.heterogeneity_tests(held_out)
    slopes = tests[tests.test == "weighted_slope"]
    return {
        "row_count": len(held_out.rows),
        "tests": tests,
        "heterogeneous_arms": list(slopes.treatment[slopes.p_value < ALPHA / len(slopes)]),
        "calibration": evaluation.calibration(held_out),
        "uplift": evaluation.uplift_curve(held_out),
        "losses": evaluation.losses(held_out),
    }


def _to_data_url(figure: Figure) -> str:
    """Return `figure` as an SVG data URL. Text stays text, so browser fonts cover any script."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(), mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
