"""Recognition of training rows among the rows of a query."""

import numpy as np
import pandas as pd


def count_matching_rows(data: pd.DataFrame, query: pd.DataFrame) -> np.ndarray | None:
    """Return how many rows of `query` each row of `data` accounts for, or None if any is new.

    Equal rows of `data` share a row of `query` equally.

    >>> count_matching_rows(pd.DataFrame([1, 1, 2, 3]), pd.DataFrame([1, 2, 2])).tolist()
    [0.5, 0.5, 2.0, 0.0]
    """
    keys, query_keys = (pd.util.hash_pandas_object(f, index=False) for f in (data, query))
    if not query_keys.isin(keys).all():
        return None
    return keys.map(query_keys.value_counts() / keys.value_counts()).fillna(0).to_numpy()
