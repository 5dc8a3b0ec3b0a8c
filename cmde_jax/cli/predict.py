"""The `cmde predict` command."""

from argparse import Namespace

from cmde_jax.cli import arms, structured
from cmde_jax.cli.inputs import InputFile
from cmde_jax.cli.results import MODEL, SUMMARY, read_summary, validate_output_paths, write_effects
from cmde_jax.errors import InputError
from cmde_jax.estimators import SIN, load


def run(arguments: Namespace) -> None:
    """Append effects to the table `arguments.data`, and write it to `arguments.out`."""
    model_path = arguments.model if arguments.model.is_file() else arguments.model / MODEL
    if not model_path.is_file():
        raise InputError(f"There is no model at {model_path}. Pass the --out of cmde fit.")
    file = InputFile(arguments)
    validate_output_paths([arguments.out], arguments.overwrite, [file.path, model_path])
    estimator = load(model_path)
    summary_path = model_path.with_name(SUMMARY)
    summary = read_summary(summary_path)
    treatment, control = arguments.treatment, arguments.control
    training_format = summary.get("format", {})

    if isinstance(estimator, SIN):
        try:  # The column and the control default to those of the fit.
            treatment = file.find_column(treatment or summary["treatment"])
            control = summary["contrasts"][0]["control"] if control is None else control
        except LookupError as error:
            message = f"{summary_path} cannot be read. Pass --treatment and --control."
            raise InputError(message) from error
        effects = structured.predict_effects(estimator, file, training_format, treatment, control)
    elif treatment or control:
        raise InputError("--treatment and --control need a model of doses or molecules. Omit them.")
    else:
        effects = arms.predict_effects(estimator, file, training_format)

    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    write_effects(file.cells, effects, arguments.out)
    print(f"Wrote effects for {len(file.cells):,} rows to {arguments.out}")
