"""The argument parser. This module imports neither JAX nor pandas."""

import contextlib
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cmde_jax._version import __version__

DESCRIPTION = "Estimate average and individual treatment effects, with intervals."
COMMANDS = {
    "fit": "Estimate effects, with 95 percent intervals, from a table.",
    "predict": "Add effects to new rows, from a fitted model.",
    "demo": "Fit a simulated study, and show the error against the true effects.",
    "converge": "Check that the ensemble converges to its Gaussian process.",
}
DEFAULT_PLOT_PATH = Path("convergence.png")


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    """Return the options in `argv`, with the name of the subcommand as `command`."""
    parser = ArgumentParser(prog="cmde", description=DESCRIPTION)
    parser.add_argument("--version", action="version", version=f"cmde {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    fit, predict, demo, converge = (
        subparsers.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()
    )
    _add_fit_arguments(fit)

    add = predict.add_argument
    add("model", type=Path, metavar="DIR", help="the output directory of cmde fit")
    add("data", type=Path, help="a table with the same covariates")
    add("--out", required=True, type=Path, metavar="FILE", help="the CSV file to write")
    add("--treatment", metavar="COL", help="the doses or molecules to evaluate")
    add("--control", metavar="VALUE", help="the dose or molecule to compare with")

    add = converge.add_argument
    add("--out", type=Path, default=DEFAULT_PLOT_PATH, metavar="FILE", help="the plot to write")

    for subparser in (fit, demo):
        subparser.add_argument("--engine", choices=("auto", "ensemble", "exact"), default="auto")
    for subparser in (fit, demo, converge):
        subparser.add_argument("--seed", type=int, default=0, metavar="N")
    for subparser in (fit, predict):
        add = subparser.add_argument
        add("--encoding", default="utf-8-sig", help="the encoding of the table (default: UTF-8)")
        add("--delimiter", metavar="CHAR", help="a character, tab or space (default: detected)")
        add("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ',' (default: detected)")
        add("--sheet", metavar="NAME", help="required if several sheets have data")
    for subparser in (fit, predict, converge):
        subparser.add_argument("--overwrite", action="store_true", help="replace existing results")

    options = vars(parser.parse_args(argv))
    return Namespace(**{name: _decode_argument(value) for name, value in options.items()})


def _decode_argument(value: Any) -> Any:
    """Return `value` decoded as UTF-8 if the locale could not decode it. A path is unchanged."""
    if isinstance(value, list):
        return [_decode_argument(item) for item in value]
    if isinstance(value, str) and any("\udc80" <= character <= "\udcff" for character in value):
        with contextlib.suppress(UnicodeError):
            return os.fsencode(value).decode("utf-8")
    return value


def _add_fit_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="a CSV, TSV, Parquet, Excel or Stata file")
    add("--treatment", required=True, metavar="COL", help="the treatment that each row received")
    text = "discrete arms (the default), an amount, or a molecule"
    add("--treatment-kind", choices=("arms", "dose", "smiles"), default="arms", help=text)
    add("--outcome", required=True, metavar="COL", help="numbers, or two labels")
    add("--positive-label", metavar="VALUE", help="the event, if the outcome has two values")
    add("--covariates", metavar="A,B,...", help="pre-treatment columns (default: all the others)")
    add("--image-column", metavar="COL", help="paths of image files, relative to the table")
    add("--control", metavar="VALUE", help="the reference treatment; required if the arms are text")
    add("--out", required=True, type=Path, metavar="DIR", help="the output directory")

    add = parser.add_argument_group("study design, for a treatment with arms").add_argument
    add("--confounders", metavar="A,B,...", help="columns that effects are averaged over")
    add("--weights", metavar="COL", help="each row's sampling weight")
    add("--groups", metavar="COL", help="each row's cluster")
    text = "a known probability of treatment, as a column or a number; repeat it for several arms"
    add("--propensity", action="append", metavar="[ARM=]P", help=text)

    text = "There is no policy without --worth, --cost or --budget. --worth defaults to 1."
    add = parser.add_argument_group("treatment policy and report", text).add_argument
    add("--worth", type=float, metavar="V", help="per unit of outcome; negative if lower is better")
    add("--cost", action="append", metavar="[ARM=]V", help="per treated row; repeat for each arm")
    add("--budget", type=float, metavar="V", help="per row; without --cost, the fraction to treat")
    add("--no-report", action="store_true", help="skip the report and its two additional fits")
