"""Tests of the parsing of structured treatments."""

import jax.numpy as jnp
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from cmde_jax import InputError
from tests.preprocessing.treatments.helpers import read_column


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2.5], "dose"),
        (["1,5", "2,25"], "dose"),
        (jnp.ones((2, 1)), "dose"),
        (jnp.ones(2), "dose"),
        ([[1, 2], [3, 4]], "vector"),
        (list(jnp.eye(2)), "vector"),
        (pd.Series([np.ones(3), np.zeros(3)]), "vector"),
        (pd.DataFrame({"smiles": ["C", "N"]}), "smiles"),
        (np.array(["C", "N"]), "smiles"),
        (pd.Series([nx.path_graph(2), nx.path_graph(3)]), "graph"),
    ],
)
def test_infer_treatment_kind_supports_each_container(values, kind):
    treatments = read_column(values)
    assert (treatments.kind, len(treatments.indices)) == (kind, 2)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["CCO", None, "C"], "missing in row 2"),
        ([1, 2, np.nan], "missing in row 3"),
        ([1, 2, "high"], "'high' in row 3"),
        ([[1, 2], [3]], "differ in length"),
        ([nx.path_graph(2), None], "missing in row 2"),
        ([nx.path_graph(2), "CCO"], "of one kind"),
    ],
)
def test_read_treatments_rejects_invalid_values(values, message):
    with pytest.raises(InputError, match=message):
        read_column(values)
