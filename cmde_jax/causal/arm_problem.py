"""The inference problem of a treatment with arms."""

from dataclasses import replace

import numpy as np

from cmde_jax._utils.precision import to_float32
from cmde_jax.causal.arm_model import ArmModel
from cmde_jax.causal.config import EstimationConfig
from cmde_jax.causal.confounders import ConfounderMarginalizer
from cmde_jax.causal.experts import stack_posteriors, train_experts
from cmde_jax.causal.level_effects import fit_level_effects
from cmde_jax.causal.propensity import PropensityModel
from cmde_jax.causal.study import Study
from cmde_jax.data import Dataset
from cmde_jax.inference.conditioning import InferenceResult, ModelDraws, Problem, WeightedDataset
from cmde_jax.inference.engines import Engine
from cmde_jax.inference.sampler.members import sample_members
from cmde_jax.inference.sampler.rounds import SamplerConfig
from cmde_jax.models.additive_terms import ArmOffsets
from cmde_jax.models.arms import ArmHyperprior, count_padded_columns
from cmde_jax.models.config import UnitConfig, WideConfig
from cmde_jax.posterior import Reindexed, Sum
from cmde_jax.preprocessing.outcome import LIKELIHOODS

CLUSTER_FOLD_COUNT = 5  # For the out-of-fold residuals of clustered rows.


class ArmProblem(Problem):
    """A study in its canonical order, so that no fit depends on the row order or on the control.

    If `allow_student_t` is true, the residuals may replace a Gaussian likelihood by Student's t.
    """

    loo_draw_count = 8
    config = EstimationConfig(approximate_draw_count=8)
    unit_config, wide_config, sampler_config = UnitConfig(), WideConfig(), SamplerConfig()

    def __init__(self, study: Study, allow_student_t: bool, rng: np.random.Generator) -> None:
        self.study = study
        self.allow_student_t = allow_student_t
        self.canonical = study = study.canonicalize()
        self.propensity = PropensityModel.fit(study, self.config, rng)
        features = self.propensity.compute_features(study.inputs)
        column_count = features.shape[1] + study.inputs.matrix.shape[1]
        padding = np.zeros(
            (len(study.t), count_padded_columns(column_count) - column_count), np.float32
        )
        self.inputs = study.inputs.insert({"propensity": features}, {"padding": padding})

        sampling, folds = study.sampling, None
        if sampling.groups is not None:
            folds = sampling.assign_folds(study.t, CLUSTER_FOLD_COUNT, rng)
        data = Dataset.from_numpy(self.inputs.matrix, study.t, study.y)
        self.training = WeightedDataset(data, sampling.effective_weights, sampling.groups, folds)
        widths = [width for name, width in self.inputs.layout if name.startswith("blocks/")]
        fractions = np.bincount(study.t) / len(study.t)
        self.hyperprior = ArmHyperprior.from_covariates(
            self.inputs.matrix[:, :column_count],
            widths,
            fractions,
            self.unit_config,
            self.wide_config,
        )
        self.experts_seed = int(rng.integers(2**31))

    def sample_models(self, engine: Engine, rng: np.random.Generator) -> ModelDraws:
        """Run the sampler over the members' hidden units and wide components."""
        likelihood = self.study.outcome.likelihood
        draws = sample_members(
            self.hyperprior,
            likelihood,
            self.training,
            self.allow_student_t,
            self.sampler_config,
            rng,
        )
        count = engine.limit_draw_count(len(draws.models), len(self.study.t))
        return draws._replace(models=draws.models[:count])

    def build_model(self, draws: ModelDraws, result: InferenceResult, engine: str) -> ArmModel:
        """Return the model in the user's order of rows and arms."""
        study, likelihood = self.study, draws.models[0].likelihood
        if self.allow_student_t and likelihood.name != study.outcome.likelihood.name:
            outcome = replace(study.outcome, likelihood=LIKELIHOODS[likelihood.name])
            study = replace(study, outcome=outcome)
        base, loo = result.posterior, np.asarray(result.loo_predictions)
        if study.modalities.encoders:
            experts = train_experts(self.inputs, self.training, draws, self.experts_seed)
            base, loo = stack_posteriors(self.training, (base, loo), experts)
        if np.any(variances := likelihood.get_shift_variance()):
            base = Sum((base, ArmOffsets(to_float32(variances))), (1.0, 1.0), (1.0, 1.0))
        posterior = Reindexed(base, arms=to_float32(np.argsort(self.study.arm_order)))
        propensity = self.propensity.renumber_arms(self.study.arm_order)
        loo = loo[np.argsort(self.study.row_order)]
        parts = propensity, loo, None, fit_level_effects(study, loo)
        model = ArmModel(
            study, posterior, engine, self.config, *parts, self.inputs["padding"].shape[1]
        )
        if not study.confounders.width:
            return model
        confounders = ConfounderMarginalizer.fit(self.canonical, model.predict_conditional)
        return replace(model, confounders=confounders)
