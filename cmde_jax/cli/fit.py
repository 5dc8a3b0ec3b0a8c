"""The `cmde fit` command, and its summary: `summary.json` and the text that it prints."""

import functools
from argparse import Namespace
from typing import Any

from cmde_jax._utils.formatting import format_interval, format_ratio
from cmde_jax._version import __version__
from cmde_jax.cli import arms, results, structured
from cmde_jax.cli.inputs import InputFile
from cmde_jax.cli.training import FitResult, TrainingData

BIAS_WARNING = "A column measured after the treatment biases the effect. Choose with --covariates."


def run(arguments: Namespace) -> None:
    """Fit a model to the table `arguments.data`, and write the results to `arguments.out`."""
    file = InputFile(arguments)
    paths = [arguments.out / name for name in results.RESULT_NAMES]
    results.validate_output_paths(paths, arguments.overwrite, [file.path])
    data = TrainingData(arguments, file)
    fit_model = arms.fit_model if arguments.treatment_kind == "arms" else structured.fit_model
    result = fit_model(arguments, data)

    summary = _build_summary(arguments, data, result)
    writers: dict[str, results.Writer] = {
        **result.writers,
        results.EFFECTS: functools.partial(results.write_effects, file.cells, result.effects),
        results.SUMMARY: functools.partial(results.write_summary, summary),
        results.MODEL: result.estimator.save,
    }
    text = _format_summary(summary, has_default_covariates=arguments.covariates is None)
    results.write_results(arguments.out, writers, text, result.write_report)


def _build_summary(arguments: Namespace, data: TrainingData, result: FitResult) -> dict[str, Any]:
    """Return the contents of `summary.json` for the fit `result` of `data`."""
    roles, used_names = data.roles, {*result.estimator.covariates_, *result.confounders}
    names = [*roles.covariates, *roles.images, *roles.confounders]
    return {
        "version": __version__,
        "treatment": roles.treatment,
        "treatment_kind": arguments.treatment_kind,
        "outcome": roles.outcome,
        "positive_label": arguments.positive_label,
        "covariates": result.estimator.covariates_,
        "confounders": result.confounders,
        "unused_columns": [name for name in names if name not in used_names],
        "engine": result.estimator.engine_,
        "seed": arguments.seed,
        **data.row_counts,
        "confidence": 0.95,
        "contrasts": result.contrasts,
        "format": data.file.describe_format(),
    }


def _format_summary(summary: dict[str, Any], has_default_covariates: bool) -> str:
    """Return `summary` as text, followed by `BIAS_WARNING` if `has_default_covariates`."""
    zero_weight_count = summary["rows_of_no_weight"]
    lines = [
        "Average effect of {treatment} on {outcome}, with 95% interval:".format_map(summary),
        *map(_format_contrast, summary["contrasts"]),
        "",
        "Fitted on {rows_fitted:,} of {rows:,} rows, with the {engine} engine.".format_map(summary),
        f"Left out of the fit: {summary['rows'] - summary['rows_fitted']:,} rows "
        f"({summary['rows_without_outcome']:,} with no outcome, "
        f"{summary['rows_without_treatment']:,} with no treatment"
        + (f", {zero_weight_count:,} of weight 0)." if zero_weight_count else ")."),
        f"Covariates: {', '.join(summary['covariates']) or 'none'}.",
    ]
    for heading, key in (("Averaged over", "confounders"), ("Not used", "unused_columns")):
        if summary[key]:
            lines.append(f"{heading}: {', '.join(summary[key])}.")
    return "\n".join([*lines, BIAS_WARNING] if has_default_covariates else lines)


def _format_contrast(contrast: dict[str, Any]) -> str:
    interval = format_interval(contrast["ate"], contrast["lower"], contrast["upper"])
    line = f"  {contrast['treatment']} against {contrast['control']}: {interval}"
    if "risk_ratio" in contrast:
        ratios = (contrast[f"risk_ratio{suffix}"] for suffix in ("", "_lower", "_upper"))
        line += f", risk ratio {format_ratio(*ratios)}"
    return line
