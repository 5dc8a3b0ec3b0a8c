"""Run `cmde fit` on real studies from a cold start, and print the effects and the durations."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

EARNINGS_OPTIONS = (
    "--treatment treat --outcome re78 --covariates age,educ,black,hisp,marr,nodegree,re74,re75"
)
STUDY_OPTIONS = {
    "nhefs": "--treatment qsmk --outcome wt82_71 "
    "--covariates sex,race,age,education,smokeintensity,smokeyrs,exercise,active,wt71",
    "nsw_mixtape": EARNINGS_OPTIONS,
    "nsw_against_cps": EARNINGS_OPTIONS,
    "pension_401k": "--treatment e401 --outcome net_tfa "
    "--covariates age,inc,educ,fsize,marr,twoearn,db,pira,hown",
    "social_pressure": "--treatment messages --outcome primary2006 --control Control",
}


def load_study(directory: Path, name: str) -> pd.DataFrame:
    """Return a study's table. `nsw_against_cps` has NSW's treated rows and CPS's controls."""
    if name != "nsw_against_cps":
        return pd.read_csv(directory / f"{name}.csv.gz")
    treated = load_study(directory, "nsw_mixtape").query("treat == 1")
    return pd.concat([treated, load_study(directory, "cps_mixtape")])


def time_fit_command(fit_arguments: Sequence[str | Path]) -> tuple[float, float]:
    """Run `cmde fit` with no compilation cache, and return the fit's and the report's seconds."""
    command = [sys.executable, "-m", "cmde_jax", "fit", *fit_arguments]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    start_time = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        process.stdout.readline()  # The command prints its summary before it starts the report.
        fit_seconds = time.perf_counter() - start_time
        process.stdout.read()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return fit_seconds, time.perf_counter() - start_time - fit_seconds


def run_study(table: pd.DataFrame, name: str, output_directory: Path, no_report: bool) -> None:
    """Fit `table`, and print each average effect with its unadjusted difference in means."""
    table_path, result_directory = output_directory / f"{name}.csv", output_directory / name
    table.to_csv(table_path, index=False)
    options = STUDY_OPTIONS[name].split() + (["--no-report"] if no_report else [])
    fit_seconds, report_seconds = time_fit_command(
        [table_path, "--out", result_directory, "--overwrite", *options]
    )
    summary = json.loads((result_directory / "summary.json").read_text())
    means = table.groupby(summary["treatment"])[summary["outcome"]].mean()
    for contrast in summary["contrasts"]:
        difference = means[contrast["treatment"]] - means[contrast["control"]]
        effect = "arm {treatment}: {ate:.4g} ({lower:.4g} to {upper:.4g})".format(**contrast)
        print(f"{name}, {effect}; difference in means {difference:.4g}")
    suffix = "" if no_report else f", and the report {report_seconds / fit_seconds:.2f} times that"
    print(f"{name}: {fit_seconds:.0f} s{suffix}", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    """Run each study that `argv` names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains real/")
    parser.add_argument("names", nargs="*", default=STUDY_OPTIONS, help=", ".join(STUDY_OPTIONS))
    parser.add_argument("--out", type=Path, help="a directory for the results and the reports")
    parser.add_argument("--no-report", action="store_true", help="time only the fit")
    arguments = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = arguments.out or Path(temporary_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        for name in arguments.names:
            table = load_study(arguments.data / "real", name)
            run_study(table, name, output_directory, arguments.no_report)


if __name__ == "__main__":
    main()
