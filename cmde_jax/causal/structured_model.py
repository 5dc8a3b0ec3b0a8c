"""The fitted model of a dose, a vector or a graph."""

import warnings
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from cmde_jax._utils.precision import cast_floats
from cmde_jax.causal.model import FittedModel, get_dtype
from cmde_jax.causal.propensity_features import PropensityFeatures
from cmde_jax.causal.structured_study import StructuredStudy
from cmde_jax.data.graphs import Graphs
from cmde_jax.data.inputs import Inputs
from cmde_jax.errors import InputWarning
from cmde_jax.inference.two_stage import TWO_STAGE
from cmde_jax.models.additive_terms import LinearTrend, UnseenEffects
from cmde_jax.posterior import Posterior, Reindexed, Sum
from cmde_jax.preprocessing.modalities.reading import require_table
from cmde_jax.preprocessing.treatments.graph_encoding import GraphEncoder
from cmde_jax.preprocessing.treatments.reading import read_treatments

# A posterior, the input groups that it reads, and the factors on its mean and on its covariance.
Term = tuple[Posterior, tuple[str, ...], float, float]


@dataclass(frozen=True)
class StructuredModel(FittedModel):
    """The model of `SIN`. Its `posterior` has one arm.

    The posterior reads the groups of `add_features`, and then those of `encode_treatments`:
    `treatment`, `graph_index` and `unseen_index`.

    Attributes:
        propensity: The propensity features, or None for a model that was fitted without them.
    """

    study: StructuredStudy
    propensity: PropensityFeatures | None

    def read_units(self, X: Any) -> Inputs:
        """Return the rows of `X`, or the training rows if it is None."""
        if X is None:
            return self.study.units
        table = self.read_table(require_table(X))[:]
        return Inputs.from_arrays({"covariates": self.study.reducer.transform(table)})

    def add_features(self, units: Inputs) -> Inputs:
        """Return `units` with any NaN imputed, preceded by their propensity features."""
        units = self.impute(units)
        return units if self.propensity is None else self.propensity.add_features(units)

    def encode_treatments(self, **arguments: Any) -> tuple[Posterior, list[np.ndarray]]:
        """Return a posterior that knows the treatments in `arguments`, and each one's columns."""
        study, posterior, columns, start = self.study, self.posterior, [], 0
        parsed = [read_treatments(v, study.treatments.kind, name) for name, v in arguments.items()]
        graphs = [graph for p in parsed for graph in p.distinct] if study.graph_encoder else []
        unseen = _index_unseen(study.graph_encoder, graphs) if study.graph_encoder else None
        for treatments in parsed:
            indices, start = start + treatments.indices, start + len(treatments.distinct)
            with jax.enable_x64(False):
                encoded = study.treatments.transform(treatments)[treatments.indices]
            extra = indices, 0 * indices if unseen is None else unseen[indices]
            columns.append(np.column_stack([encoded, *extra]).astype(np.float32))
        if graphs and self.engine == TWO_STAGE:  # Its networks read these graphs by their index.
            packed = study.pack_graphs(graphs)
            leaves, structure = jax.tree.flatten(posterior, lambda node: isinstance(node, Graphs))
            leaves = [packed if isinstance(leaf, Graphs) else leaf for leaf in leaves]
            posterior = jax.tree.unflatten(structure, leaves)
        return posterior, columns


def sum_terms(
    study: StructuredStudy, features: Inputs, trend: np.ndarray, terms: list[Term]
) -> Posterior:
    """Return the posterior of a `StructuredModel`.

    A graph with a property that training lacked would count as known, since its columns omit that
    property. So it also gets an independent effect, at the scale of the first of `terms`.

    Args:
        study: The training data.
        features: Any result of `StructuredModel.add_features`, for its layout.
        trend: The intercept, and the slope in each column of `features`.
        terms: The fitted posteriors.
    """
    widths = {"treatment": len(study.treatments.scaler.centre), "graph_index": 1}
    inputs = features.replace(layout=(*features.layout, *widths.items()))
    with jax.enable_x64(True):
        linear = LinearTrend(*cast_floats((trend[0], trend[1:]), get_dtype(terms[0][0])))
    rows: list[tuple[Posterior, float, float]] = [(linear, 1.0, 1.0)]
    for posterior, names, *factors in terms:
        columns = np.r_[tuple(map(inputs.get_slice, names))]
        rows.append((Reindexed(posterior, tuple(columns.tolist())), factors[0], factors[1]))
    if study.graph_encoder is not None:
        rows.append((UnseenEffects(), *terms[0][2:]))
    return Sum(*zip(*rows, strict=True))


def _index_unseen(encoder: GraphEncoder, graphs: list[Any]) -> np.ndarray:
    """Return 0 for each familiar graph, and a distinct positive index for each other one."""
    by_key = {graph.key: graph for graph in graphs}
    problems = {key: text for key, g in by_key.items() if (text := encoder.describe_unseen(g))}
    if problems:
        key, problem = next(iter(problems.items()))
        warnings.warn(
            f"{by_key[key].source} {problem}, unlike every treatment in training. The estimates "
            f"for {len(problems):,} such treatment(s) ignore that, and their intervals are wide.",
            InputWarning,
            stacklevel=2,
        )
    indices = {key: index for index, key in enumerate(problems, start=1)}
    return np.array([indices.get(graph.key, 0) for graph in graphs])
