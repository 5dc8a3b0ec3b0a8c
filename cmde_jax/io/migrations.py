"""The migration of formats 1 and 2, which named types and fields by their Python names.

Format 2 only added fields. Neither stored the constants that prediction read, so their values are
fixed here, and must never follow a change of the defaults.
"""

import re
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from cmde_jax._utils.precision import to_float32
from cmde_jax.causal.arm_model import ArmModel
from cmde_jax.causal.config import EstimationConfig
from cmde_jax.causal.confounders import ConfounderBasis
from cmde_jax.causal.propensity import AdditiveBasis
from cmde_jax.causal.structured_model import StructuredModel, sum_terms
from cmde_jax.causal.structured_study import StructuredStudy
from cmde_jax.causal.study import Study
from cmde_jax.data.inputs import Inputs
from cmde_jax.io.schema import SCHEMAS
from cmde_jax.models.additive_terms import VarianceFloor
from cmde_jax.preprocessing.modalities.collection import BLOCK_GROUPS, ModalityEncoders
from cmde_jax.preprocessing.outcome import LIKELIHOODS
from cmde_jax.structured import Robinson

# Every other type's tag is its old name in snake case.
TAGS = {
    "Chosen": "selected_columns",
    "Components": "pca",
    "Describer": "modality",
    "Design": "expert_network",
    "EdgeRules": "edge_encoder",
    "Encoder": "table",
    "Gaps": "low_overlap",
    "GraphReader": "graph_encoder",
    "Levels": "pixel_range",
    "Narrowed": "reducer",
    "Parameters": "expert_parameters",
    "Pooled": "graph_features",
    "Spectrum": "kernel_pca",
}
BASIS = AdditiveBasis(0.8, 3.0, 0.5)
CONFIG = EstimationConfig(32, 2000, 2, 256, 0.1, 5.0, 5.0, 9.0, 0.1, 0.1, 1 / 60, 10)
CONSTANTS: dict[str, dict[str, Any]] = {
    "categorical": {"indicator_scale": 2.0, "max_decoded": 60},
    "doses": {"compression": 3.0},
    "graph_features": {"settings": ("relu", 2, 256, 2.0, 0.5)},
    "modality": {"linear_count": 48, "neighbours": 10, "shrinkage": 0.6},
    "numeric": {"indicator_scale": 2.0, "tail": 8.0},
    "patches": {"grid_size": 6},
    "propensity": {"arm_order": None, "basis": BASIS},
    "propensity_basis": {"scale": 0.1},
    "propensity_features": {"terms": 24},
    "treatment_encoder": {"decimals": 4},
}


def migrate_instance(name: str, fields: dict[str, Any]) -> Any:
    """Return the instance for the old type `name`, whose `fields` are already migrated."""
    match name:
        case "Study" | "Described":  # These become part of the model's study.
            return SimpleNamespace(**fields)
        case "Fitted":
            defaults = {"level_effects": (), "imputes": False}
            return _migrate_arm_model(SimpleNamespace(**defaults | fields))
        case "Structured":
            defaults = {"propensity": None, "networks": None, "imputes": False}
            return _migrate_structured_model(SimpleNamespace(**defaults | fields))
        case "Outcome":
            fields["binary"] = LIKELIHOODS["probit" if fields["binary"] else "gaussian"]
        case "Confounders":
            fields["selected"] = ConfounderBasis(fields.get("selected"), BASIS, 16.0)
    schema = SCHEMAS[TAGS.get(name, re.sub(r"\B(?=[A-Z])", "_", name).lower())]
    by_tag = dict(zip(schema.attributes, fields.values(), strict=False))
    return schema.build_instance(CONSTANTS.get(schema.tag, {}) | by_tag)


def _migrate_arm_model(old: Any) -> ArmModel:
    """Name the groups of the input matrix, and move the variance floor into the posterior."""
    s = old.study
    (encoders, scales, block_widths, input_count) = vars(old.modalities).values()
    blocks = [f"{group}/{index}" for group in BLOCK_GROUPS for index in range(len(encoders))]
    names = ("confounders", "covariates", "components", *blocks)
    widths = (s.confounders.width, max(s.encoder.width, 1), len(scales), *block_widths)
    inputs = Inputs(s.x, tuple(group for group in zip(names, widths, strict=True) if group[1]))
    modalities = ModalityEncoders(encoders, scales, input_count, (8, 0, 6))
    rows = s.confounders, s.arms, s.sampling, s.names, s.t, s.y
    study = Study(s.encoder, s.outcome, inputs, *rows, modalities)
    posterior = VarianceFloor(old.posterior, to_float32(old.floor))
    config = CONFIG if old.imputes else replace(CONFIG, imputation_count=0)
    parts = old.propensity, old.left_out, old.confounders, old.level_effects
    return ArmModel(study, posterior, old.engine, config, *parts)


def _migrate_structured_model(old: Any) -> StructuredModel:
    """Move the trend, the residual scale and the variance factors into the posterior."""
    inputs = features = Inputs.from_arrays({"covariates": old.x})
    treatments = old.narrowed, old.treatments, old.doses
    study = StructuredStudy(old.encoder, old.outcome, inputs, *treatments)
    if old.propensity is not None:
        features = old.propensity.add_features(inputs.take(slice(1)))
    network_input = "treatment" if study.graph_encoder is None else "graph_index"
    last = network_input if isinstance(old.posterior, Robinson) else "treatment"
    terms = [(old.posterior, (*dict(features.layout), last), old.spread, 2 * old.spread**2)]
    config = replace(CONFIG, imputation_count=32 * old.imputes, covariance_row_count=128)
    if old.networks is not None:
        terms.append((old.networks, ("propensity_scores", "covariates", network_input), 1.0, 8.0))
        config = replace(config, approximate_draw_count=8)
    posterior = sum_terms(study, features, np.asarray(old.trend), terms)
    return StructuredModel(study, posterior, old.engine, config, old.propensity)
