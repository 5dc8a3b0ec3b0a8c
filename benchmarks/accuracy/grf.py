"""grf's causal forest, which runs in an R subprocess."""

import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

from benchmarks.accuracy.settings import GRF_SETTINGS
from benchmarks.accuracy.task import Estimate, Task, encode_covariates, extend_to_many_arms


@functools.cache
def get_grf_version(rscript: str) -> str:
    """Return the version of grf that the executable `rscript` loads."""
    command = [rscript, "-e", 'cat(format(packageVersion("grf")))']
    return subprocess.check_output(command, text=True)


@extend_to_many_arms
def run_grf(task: Task, *, rscript: str) -> Estimate:
    """Fit `causal_forest`, with normal intervals from its variance estimates."""
    x, x_test = encode_covariates(task)
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(Path(directory, "train.csv"), np.column_stack([task.y, task.t, x]), "%.17g", ",")
        if not np.array_equal(x, x_test):
            np.savetxt(Path(directory, "test.csv"), x_test, "%.17g", ",")
        options = (str(GRF_SETTINGS[key]) for key in ("tree_count", "seed"))
        subprocess.run([rscript, Path(__file__).with_suffix(".R"), directory, *options], check=True)
        table = pd.read_csv(Path(directory, "predictions.csv"))
    effect = table["predictions"].to_numpy()
    half_width = ndtri(0.975) * np.sqrt(table["variance.estimates"].to_numpy())
    return Estimate(effect, effect - half_width, effect + half_width)
