"""The tags under which a model file names types and their fields.

Tags are part of the file format and never change. They are bound to a class's fields by position,
so classes and fields can be renamed or moved freely. A new field goes last.
"""

import dataclasses
from typing import Any, NamedTuple

from cmde_jax import ensemble, gp, likelihood, posterior, prior, structured
from cmde_jax.causal import (
    arm_model,
    config,
    confounders,
    level_effects,
    overlap,
    propensity,
    propensity_features,
    sampling,
    structured_model,
    structured_study,
    study,
)
from cmde_jax.data import clusters, dataset, graphs, inputs
from cmde_jax.models import additive_terms, experts
from cmde_jax.preprocessing import arms, outcome
from cmde_jax.preprocessing.features import pca, reduction, scaling, selected_terms
from cmde_jax.preprocessing.modalities import collection, images, patches
from cmde_jax.preprocessing.modalities.encoder import ModalityEncoder
from cmde_jax.preprocessing.table import encoder as table
from cmde_jax.preprocessing.treatments import encoder as treatments
from cmde_jax.preprocessing.treatments import graph_encoding


class Schema(NamedTuple):
    """A serialisable type, its `tag`, and the attribute for each of its field tags."""

    type: Any
    tag: str
    attributes: dict[str, str]

    def build_instance(self, fields: dict[str, Any]) -> Any:
        """Return an instance from its values, keyed by field tag."""
        # The exact engine's Cholesky factor is quadratic in the rows, so it is not stored.
        build = gp.condition if self.type is gp.ExactPosterior else self.type
        return build(**{self.attributes[tag]: value for tag, value in fields.items()})


SCHEMAS: dict[str, Schema] = {}


def register_type(cls: Any, tag: str, field_tags: str | None = None) -> None:
    """Allow a frozen dataclass or a named tuple in model files, before `save` and before `load`.

    Args:
        cls: The class. Its fields must hold arrays, scalars, tuples, registered types, or dicts
            with text keys.
        tag: Its permanent name in files. Prefix it with your project's name, to avoid collisions.
        field_tags: The permanent names of its fields in declaration order, separated by spaces.
            The default is the fields' Python names.

    Raises:
        ValueError: If `tag` is reserved, or if the fields would not hold the whole state.
    """
    is_builtin = tag in SCHEMAS and SCHEMAS[tag].type.__module__.startswith("cmde_jax.")
    if is_builtin or tag in ("dict", "jax", "numpy"):
        raise ValueError(f"The tag {tag!r} is reserved. Prefix it with your project's name.")
    is_frozen = dataclasses.is_dataclass(cls) and vars(cls)["__dataclass_params__"].frozen
    if not (
        hasattr(cls, "_fields") or (is_frozen and all(f.init for f in dataclasses.fields(cls)))
    ):
        raise ValueError(f"{cls} must be a named tuple, or a frozen dataclass with no init=False.")
    names = getattr(cls, "_fields", None) or [field.name for field in dataclasses.fields(cls)]
    if cls is gp.ExactPosterior:  # Only the arguments of `gp.condition` are stored.
        names = [*names[:2], *names[4:]]
    tags = names if field_tags is None else field_tags.split()
    if not len(names) == len(tags) == len(set(tags)):
        raise ValueError(f"field_tags needs one distinct tag for each of {names}, but is {tags}.")
    SCHEMAS[tag] = Schema(cls, tag, dict(zip(tags, names, strict=True)))


_MODEL, _STUDY = "study posterior engine config propensity", "encoder outcome inputs"
_LAYERS = "activation depth width weight_std bias_std view"

# Each signature is the type's tag, and then the tags of its fields.
for _cls, _signature in {
    arm_model.ArmModel: f"arm_model {_MODEL} loo_predictions confounders level_effects padding",
    structured_model.StructuredModel: f"structured_model {_MODEL}",
    study.Study: f"study {_STUDY} confounders arms sampling names t y modalities",
    structured_study.StructuredStudy: f"structured_study {_STUDY} reducer treatments doses",
    config.EstimationConfig: "estimation_config imputations imputer_rows approximate_draws "
    "covariance_rows min_overlap propensity_bound propensity_emphasis balancing_penalty "
    "single_arm_ratio other_level_ratio common_level_fraction small_arm_rows",
    sampling.SamplingDesign: "sampling weights groups propensities",
    propensity.PropensityModel: "propensity coefficients intercepts offsets arm_fractions "
    "low_overlap arm_order basis",
    propensity.AdditiveBasis: "additive_basis offset step_slope step_height",
    overlap.LowOverlapRegions: "low_overlap lower upper ratios",
    confounders.ConfounderMarginalizer: "confounders imputation correction coefficient_covariance "
    "residual_covariance basis",
    confounders.ConfounderBasis: "confounder_basis selected additive max_square",
    level_effects.LevelEffects: "level_effects name mean covariance",
    propensity_features.PropensityFeatures: "propensity_features basis coefficients inflation "
    "terms",
    propensity_features.PropensityBasis: "propensity_basis terms precision landmarks whitening "
    "scale",
    inputs.Inputs: "inputs matrix layout",
    arms.Arms: "arms labels",
    outcome.OutcomeEncoder: "outcome centre scale likelihood positive_label",
    table.TableEncoder: "table names has_names columns",
    table.NumericColumn: "numeric name centre scale missing_fraction notation indicator_scale tail",
    table.CategoricalColumn: "categorical name levels fractions other_levels features "
    "indicator_scale max_decoded",
    collection.ModalityEncoders: "modalities encoders scales input_count component_counts custom",
    ModalityEncoder: "modality name scaling filters linear_pca kernel_pca patch_pca cluster_pca "
    "anchors linear_count neighbours shrinkage",
    images.PixelRange: "pixel_range white minimum maximum",
    patches.PatchFilters: "patches filters thresholds grid_size",
    scaling.Scaler: "scaling centre scale",
    pca.PCAProjection: "pca centre axes",
    pca.NystroemKernelPCA: "kernel_pca landmarks projection",
    reduction.FeatureReducer: "reducer indices pca",
    selected_terms.SelectedTerms: "selected_terms terms mean scale",
    treatments.TreatmentEncoder: "treatment_encoder kind feature_map scaling decimals",
    treatments.DoseEncoder: "doses minimum scale compression",
    treatments.VectorEncoder: "vectors names scaling pca",
    treatments.RandomGraphFeatures: "graph_features encoder weights pca settings",
    graph_encoding.GraphEncoder: "graph_encoder edges nodes domains required",
    graph_encoding.EdgeEncoder: "edge_encoder attributes types summed squared is_qualified",
    graphs.Graphs: "graphs nodes graph_indices node_weights edges edge_weights types slots",
    dataset.Observations: "observations x t y noise",
    clusters.Clusters: "clusters indices correlations count",
    likelihood.Gaussian: "gaussian log_sd slopes",
    likelihood.Probit: "probit",
    likelihood.StudentT: "student_t log_sd slopes trend degrees_of_freedom shift shift_variance",
    likelihood.NegativeBinomial: "negative_binomial overdispersion unit",
    likelihood.Tweedie: "tweedie dispersion",
    likelihood.FittedGaussian: "fitted_gaussian log_sd slopes trend",
    likelihood.ScaleTrend: "scale_trend centre scale slopes bounds curvatures",
    posterior.Mixture: "mixture components weights",
    posterior.Sum: "sum components mean_factors covariance_factors",
    posterior.Reindexed: "reindexed base columns arms",
    additive_terms.VarianceFloor: "variance_floor base floor",
    additive_terms.ArmOffsets: "arm_offsets variances",
    additive_terms.LinearTrend: "linear_trend intercept slopes",
    additive_terms.UnseenEffects: "unseen_effects",
    experts.ExpertsPosterior: "experts network draws",
    experts.ExpertNetwork: "expert_network table gate mixing",
    experts.ExpertParameters: "expert_parameters gate bias experts odds hidden readout linear",
    gp.ExactPosterior: "exact_posterior prior observations clusters",
    ensemble.Ensemble: "ensemble prior weights initial_weights seeds signs offsets",
    ensemble.Weights: "weights hidden readout mixing",
    structured.Robinson: "robinson networks weights scale",
    structured.Networks: "networks architectures columns size",
    structured.Roles: "roles m g h e",
    prior.Prior: "prior components",
    prior.Component: "component architecture mixing",
    prior.UnitComponent: "unit_component view mixing",
    prior.Dense: f"dense {_LAYERS}",
    prior.GraphNetwork: f"graph_network {_LAYERS} graphs",
    prior.Product: "product factors width",
    prior.Columns: "columns start stop",
    prior.Chosen: "selected_columns indices base",
    prior.Scaled: "scaled scales base",
    prior.Powers: "powers scales base",
    prior.Projection: "projection directions base",
    prior.Steps: "steps columns thresholds widths means scales",
    prior.Pairs: "pairs columns scales",
    prior.Units: "units factors means scales",
    prior.Factors: "factors columns shapes knots rates",
    prior.Terms: "terms columns shapes scales",
}.items():
    register_type(_cls, *_signature.partition(" ")[::2])
