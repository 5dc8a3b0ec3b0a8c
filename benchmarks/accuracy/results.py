"""The CSV file of raw scores: one row for each problem, data set, method and estimator seed."""

import fcntl
import os
from pathlib import Path

import pandas as pd

RESULTS_PATH = Path(__file__).resolve().parents[1] / "results/accuracy.csv"
KEY_COLUMNS = ["problem", "dataset", "method", "estimator_seed"]
# `version` is a digest of the method's settings or source, and of its packages' versions.
TEXT_COLUMNS = ["version", "engine", "likelihood"]
SCORE_COLUMNS = [
    *("pehe", "average_error", "coverage", "width", "interval_score"),
    *("treated_error", "treated_coverage", "treated_width", "seconds"),
]
COLUMNS = KEY_COLUMNS + TEXT_COLUMNS + SCORE_COLUMNS


def read_scores(path: Path) -> pd.DataFrame:
    """Return the rows of the file `path`, or no rows if it does not exist."""
    dtypes = dict.fromkeys(COLUMNS, object) | dict.fromkeys(SCORE_COLUMNS, float)
    dtypes |= {"dataset": int, "estimator_seed": int}
    if not path.exists():
        return pd.DataFrame(columns=COLUMNS).astype(dtypes)
    return pd.read_csv(path, dtype=dtypes)


def combine_scores(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of both tables, sorted by key. For a key in both, keep the row of `new`."""
    scores = pd.concat([old, new]).drop_duplicates(KEY_COLUMNS, keep="last")
    return scores.sort_values(KEY_COLUMNS, ignore_index=True)[COLUMNS]


def merge_scores(path: Path, scores: pd.DataFrame) -> None:
    """Add `scores` to the file `path`, replacing the rows that have the same key.

    A lock on the file's directory serialises concurrent processes.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        temporary_path = path.with_suffix(".tmp")
        merged = combine_scores(read_scores(path), scores)
        merged.to_csv(temporary_path, index=False, float_format="%.6g")
        temporary_path.replace(path)
    finally:
        os.close(descriptor)


def find_mixed_versions(scores: pd.DataFrame) -> list[str]:
    """Return the methods whose rows in `scores` have more than one `version`."""
    version_counts = scores.groupby("method").version.nunique()
    return version_counts.index[version_counts > 1].tolist()
