"""The output files of the commands."""

import json
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from cmde_jax.cli.staging import open_transaction
from cmde_jax.errors import InputError, InputWarning
from cmde_jax.io.tables.files import write_table

EFFECTS, SUMMARY, MODEL, REPORT = "effects.csv", "summary.json", "model.npz", "report.html"
CURVE_TABLE, CURVE_PLOT = "dose_response.csv", "dose_response.png"
RESULT_NAMES = (EFFECTS, MODEL, CURVE_TABLE, CURVE_PLOT, REPORT, SUMMARY)

# Writes one file to the path that it is passed.
Writer = Callable[[Path], object]


def validate_output_paths(paths: list[Path], overwrite: bool, input_paths: list[Path]) -> None:
    """Raise `InputError` unless each of `paths` can be written. Call this before any slow work.

    An existing file may be replaced only with `overwrite`, and never if it is in `input_paths`.
    """
    for path in paths:
        if path.exists() and any(map(path.samefile, input_paths)):
            raise InputError(f"{path} is an input of this command. Choose another --out.")
        if path.is_dir():
            raise InputError(f"{path} is a directory, but must be a file. Choose another --out.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} already exists. Choose another --out, or pass --overwrite.")
        ancestor = next(parent for parent in path.absolute().parents if parent.exists())
        if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
            raise InputError(f"{ancestor} is not a writable directory. Choose another --out.")


def write_results(
    directory: Path, writers: Mapping[str, Writer], summary_text: str, write_report: Writer | None
) -> None:
    """Replace all the results in `directory` atomically.

    `writers` maps each file name to the function that writes it. `summary_text` is printed before
    the slow `write_report` starts. If that fails, the other files are published without a report.
    """
    with open_transaction(directory, RESULT_NAMES) as transaction:
        for name, write in writers.items():
            write(transaction.new_directory / name)
        names = list(writers)
        try:
            print(summary_text, flush=True)
            if write_report is not None:
                write_report(transaction.new_directory / REPORT)
                names.append(REPORT)
        finally:
            transaction.commit()
            print(f"\nWrote {', '.join(names[:-1])} and {names[-1]} to {directory}")


def write_summary(summary: dict[str, Any], path: Path) -> None:
    """Write `summary` as strict JSON, in which an infinite or undefined risk ratio is null."""
    finite_summary = json.loads(json.dumps(summary), parse_constant=lambda _: None)
    path.write_text(json.dumps(finite_summary, indent=2) + "\n", "utf-8")


def read_summary(path: Path) -> dict[str, Any]:
    """Return the summary at `path`, or an empty one, since a model may be copied without it."""
    try:
        return dict(json.loads(path.read_text("utf-8")))
    except (OSError, TypeError, ValueError):
        return {}


def write_effects(cells: pd.DataFrame, effects: pd.DataFrame, path: Path) -> None:
    """Write the columns of `cells` and then those of `effects` to the CSV file `path`.

    A column of `cells` whose name is also in `effects` is renamed, with a warning.
    """
    for name in cells.columns.intersection(effects.columns):
        new_name = f"{name}_input"
        while new_name in cells.columns:
            new_name += "_"
        message = f"The input's column {name!r} is written as {new_name!r}."
        warnings.warn(message, InputWarning, stacklevel=2)
        cells = cells.rename(columns={name: new_name})
    write_table(cells.assign(**{name: column.to_numpy() for name, column in effects.items()}), path)
