"""The `cmde converge` command."""

from argparse import Namespace

import jax
import pandas as pd

from cmde_jax._utils.files import write_atomically
from cmde_jax._utils.progress import show_progress
from cmde_jax.cli.results import validate_output_paths
from cmde_jax.convergence import slope, standard
from cmde_jax.errors import InputError, validate_seed
from cmde_jax.prior.tangents import load_stax
from cmde_jax.report.convergence import plot_convergence

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def run(arguments: Namespace) -> int:
    """Run the convergence checks, and plot them to `arguments.out`. Return 1 if any fails."""
    path = arguments.out
    validate_seed(arguments.seed)
    load_stax()
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"--out is {path}, but a plot must end in {', '.join(PLOT_SUFFIXES)}.")
    validate_output_paths([path], arguments.overwrite, [])
    checks = standard.check_prior_convergence, standard.check_posterior_convergence
    key = jax.random.key(arguments.seed)
    before, after = (check(key) for check in show_progress(checks, "Checking"))
    # Only the widest networks must reach the limit, and eq. 28 predicts no error to compare with.
    is_checked = (after.width == after.width.max()) & after.predicted.notna()

    _print_table("Before training: the ensemble's covariance against the analytic kernel", before)
    for name, rows in before.groupby("prior", sort=False):
        if rows.members.nunique() > 1:
            print(f"Slope of log error on log members, {name}: {slope(rows):.2f} (theory: -0.50)")
    table = after.assign(passed=after.passed.astype(object).where(is_checked))
    _print_table("\nAfter training: the ensemble's effect against the exact posterior", table)

    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        plot_convergence(before, after).savefig(temporary_path)
    failure_count = (~before.passed).sum() + (~after.passed[is_checked]).sum()
    verdict = f"{failure_count} gap(s) exceed" if failure_count else "No gap exceeds"
    print(f"\n{verdict} the predicted error. Wrote {path}")
    return int(failure_count > 0)


def _print_table(title: str, table: pd.DataFrame) -> None:
    print(f"{title}\n\n{table.to_string(index=False, float_format='{:.4f}'.format, na_rep='-')}\n")
