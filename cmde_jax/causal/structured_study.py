"""The encoded training data of a dose, a vector or a graph."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from cmde_jax.causal.study import BaseStudy, ColumnIndices, read_outcome
from cmde_jax.data.graphs import Graphs
from cmde_jax.data.inputs import Inputs
from cmde_jax.errors import InputError
from cmde_jax.likelihood import Likelihood
from cmde_jax.preprocessing.arguments import FitArguments
from cmde_jax.preprocessing.features.pca import PCAProjection
from cmde_jax.preprocessing.features.reduction import FeatureReducer
from cmde_jax.preprocessing.modalities.reading import require_table
from cmde_jax.preprocessing.ordering import order_rows
from cmde_jax.preprocessing.outcome import OutcomeLabel
from cmde_jax.preprocessing.table.covariates import encode_covariates, read_covariates
from cmde_jax.preprocessing.treatments.encoder import RandomGraphFeatures, TreatmentEncoder
from cmde_jax.preprocessing.treatments.graph_encoding import GraphEncoder
from cmde_jax.preprocessing.treatments.reading import DOSE, infer_treatment_kind, read_treatments

MAX_COLUMN_COUNT = 30_000  # A wide table is reduced before inference.
MAX_FIXED_EFFECT_COUNT = 8  # For each level of a column of many.


@dataclass(frozen=True)
class StructuredStudy(BaseStudy):
    """The training units of a structured treatment.

    Attributes:
        reducer: The map from a wide table to the columns of `inputs`.
        treatments: The encoder of `T`.
        doses: The distinct doses in ascending order, if the treatment is a dose.
    """

    reducer: FeatureReducer
    treatments: TreatmentEncoder
    doses: np.ndarray

    @functools.cached_property
    def column_indices(self) -> ColumnIndices:
        """Each column of the table that `reducer` keeps whole, keyed by its indices in `units`."""
        pairs = self.encoder.get_column_indices().items()
        return {new: c for indices, c in pairs if (new := self.reducer.map_indices(indices))}

    @property
    def graph_encoder(self) -> GraphEncoder | None:
        """The encoder of node and edge attributes, if the treatment is a graph."""
        features = self.treatments.feature_map
        return features.graph_encoder if isinstance(features, RandomGraphFeatures) else None

    def pack_graphs(self, distinct: list[Any]) -> Graphs | None:
        """Return the graphs `distinct` as the input of a graph network, or None for other kinds."""
        if (encoder := self.graph_encoder) is None:
            return None
        with jax.enable_x64(False):
            return Graphs.pack(encoder.transform(distinct), len(encoder.types))


class StructuredData(NamedTuple):
    """A study, and its rows in an order that does not depend on the order of the input.

    Attributes:
        study: The units and the encoders.
        units: The reordered units.
        t: The index of each one's treatment.
        y: The scaled outcomes.
        distinct: The distinct treatments.
        columns: The encoded columns of each distinct treatment.
    """

    study: StructuredStudy
    units: Inputs
    t: np.ndarray
    y: np.ndarray
    distinct: Any
    columns: np.ndarray


def read_structured_data(
    arguments: FitArguments,
    positive_label: OutcomeLabel | None,
    likelihood: str | Likelihood,
    rng: np.random.Generator,
) -> StructuredData:
    """Validate and encode the `Y`, `T` and `X` of `arguments`."""
    T = arguments.T
    kind = infer_treatment_kind(arguments.T)
    numeric = FitArguments(arguments.Y, T if kind == DOSE else None, require_table(arguments.X))
    arguments, outcome, y = read_outcome(numeric, likelihood, positive_label)
    treatments = read_treatments(arguments.T if kind == DOSE else T, kind, "T")
    _, distinct, t = treatments
    rows = pd.Series(0, T.index) if isinstance(T, pd.Series | pd.DataFrame) else t
    arguments._replace(T=rows).validate_alignment()
    if len(distinct) < 2:
        raise InputError("Every row has the same treatment. Include rows with at least two.")
    doses = distinct.to_numpy()[:, 0] if kind == DOSE else np.zeros(0)
    table = read_covariates(arguments.X, doses[t] if kind == DOSE else t, y, "X", MAX_COLUMN_COUNT)
    with jax.enable_x64(False):
        treatment_encoder, columns = TreatmentEncoder.fit(treatments, int(rng.integers(2**31)))
    leading = columns.astype(np.float64)
    if columns.shape[1] > MAX_FIXED_EFFECT_COUNT:
        leading = PCAProjection.fit(columns, MAX_FIXED_EFFECT_COUNT).project_on_host(columns)
    [encoder], [wide] = encode_covariates([table], leading[t])
    order = order_rows(wide, y, t)
    reducer = FeatureReducer.fit(wide[order], y[order], leading[t[order]])
    inputs = Inputs.from_arrays({"covariates": reducer.transform(wide)})
    study = StructuredStudy(encoder, outcome, inputs, reducer, treatment_encoder, doses)
    return StructuredData(study, inputs.take(order), t[order], y[order], distinct, columns)
