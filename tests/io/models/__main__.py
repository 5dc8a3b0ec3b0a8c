"""Fit each missing model, and keep one draw of its posterior so that the file stays small."""

from dataclasses import replace

import numpy as np

from cmde_jax import CMDE, SIN
from tests.io.models import DIRECTORY, make_inputs, make_queries


def fit_estimator(name):
    table, _, _, i = make_inputs()
    y = np.sin(i) + table["age"] / 20 + i % 2
    query = make_queries()[name]
    if name.startswith("levels"):
        rows = np.tile(i, 3)
        t = np.arange(72) // 5 % 2
        X = {"age": table["age"][rows], "store": query["X"]["store"][rows]}
        y = y[rows] + t + np.cos(np.arange(72))
        return CMDE(control=1).fit(y, t, X=X, W=np.sin(np.arange(72)))
    engine = "two_stage" if name.startswith("two_stage") else "auto"
    return SIN(engine=engine).fit(y, query["T1"], X=table)


if __name__ == "__main__":
    for name, query in make_queries().items():
        if not (DIRECTORY / f"{name}.npz").exists():
            estimator = fit_estimator(name)
            posterior = estimator.model_.posterior.subsample_components(1)
            estimator._model = replace(estimator.model_, posterior=posterior)
            bounds = np.transpose(estimator.effect_interval(**query))
            np.savetxt(DIRECTORY / f"{name}.txt", bounds, "%.6f")
            estimator.save(DIRECTORY / f"{name}.npz")
