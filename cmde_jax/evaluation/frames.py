"""Conversions between a study's encoded arrays and labelled data frames."""

from collections.abc import Callable

import pandas as pd

from cmde_jax.causal.study import Study


def decode_covariates(study: Study, confounders: bool = False) -> pd.DataFrame:
    """Return the columns of `X` in their original units, and those of `W` if `confounders`."""
    table = study.encoder.decode(study.inputs["covariates"])
    if not (confounders and study.confounders.width):
        return table
    w_table = study.confounders.decode(study.inputs["confounders"])
    return table.join(w_table.rename(columns=lambda name: f"W{name}" if name in table else name))


def build_design_matrix(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` as numeric regression terms, without its constant columns.

    A categorical column gives an indicator for each level except the most frequent. Missing
    numbers are replaced by the column's mean, and get an indicator of their own.
    """
    terms: dict[str, pd.Series] = {}
    for name, column in table.items():
        if column.dtype == "category":
            mode, *levels = column.value_counts().loc[lambda counts: counts > 0].index
            terms |= {f"{name}: {level} (against {mode})": column == level for level in levels}
            continue
        if column.nunique() > 1:
            terms[name] = column.fillna(column.mean())
        if column.isna().any():
            terms[f"{name}: missing"] = column.isna()
    return pd.DataFrame(terms, table.index, dtype=float)


def concat_by_arm(study: Study, build_frame: Callable[[int], pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `build_frame(arm_index)` over the treated arms, labelled by `treatment`."""
    frames = map(build_frame, range(1, len(study.arms.labels)))
    table = pd.concat(frames, keys=study.arms.labels[1:], names=["treatment"])
    return table.reset_index("treatment").reset_index(drop=True)
