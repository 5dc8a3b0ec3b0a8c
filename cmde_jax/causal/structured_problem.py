"""The inference problem of a dose, a vector or a graph."""

import numpy as np

from cmde_jax._utils.precision import to_float32
from cmde_jax.causal.config import EstimationConfig
from cmde_jax.causal.propensity_features import PropensityFeatures
from cmde_jax.causal.structured_model import StructuredModel, Term, sum_terms
from cmde_jax.causal.structured_study import StructuredData
from cmde_jax.data import Dataset
from cmde_jax.errors import InputError
from cmde_jax.inference.conditioning import (
    Conditioner,
    InferenceResult,
    ModelDraws,
    Problem,
    WeightedDataset,
)
from cmde_jax.inference.engines import Engine
from cmde_jax.inference.hyperparameters import fit_hyperparameters
from cmde_jax.inference.two_stage import FOLD_COUNT, TWO_STAGE, train_members
from cmde_jax.likelihood import Gaussian, Likelihood
from cmde_jax.models.structured import UNIT_GROUPS, StructuredHyperprior
from cmde_jax.posterior import Mixture
from cmde_jax.preprocessing.treatments.reading import DOSE

# The idiosyncratic effect of a rare treatment is confounded with noise, so variational inference
# understates the variance. `benchmarks.ablations` measures this factor on it.
VARIANCE_INFLATION_FACTOR = 2.0
MAX_DRAW_COUNT = 8  # The draws of the hyperparameters, in antithetic pairs.
CONDITIONED_ROW_COUNT = 60_000  # The draws times the rows. With more rows, the draws differ less.


class StructuredProblem(Problem):
    """The residuals of a linear trend, and of the two-stage networks if `two_stage_seed` is set."""

    def __init__(self, data: StructuredData, two_stage_seed: int | None) -> None:
        self.data = data
        y, treatment = data.y, data.columns[data.t]
        likelihood, is_dose = data.study.outcome.likelihood, data.study.treatments.kind == DOSE
        if type(likelihood).fit_noise not in (Likelihood.fit_noise, Gaussian.fit_noise):
            raise InputError(
                f"SIN cannot fit the noise of {type(likelihood).__name__}. Pass likelihood='auto', "
                "or use CMDE."
            )
        if two_stage_seed is not None and not likelihood.is_conjugate:
            raise InputError(f"The {TWO_STAGE} engine needs a real outcome. Use engine='auto'.")
        self.propensity = PropensityFeatures.fit(data.units.matrix, treatment, y)
        self.features = self.propensity.add_features(data.units)
        self.terms: list[Term] = []
        residuals = y if two_stage_seed is None else self._fit_networks(two_stage_seed)
        self.trend = np.zeros(1 + self.features.matrix.shape[1])
        self.scale = 1.0
        if likelihood.is_conjugate:
            # What predicts the treatment also predicts its effect, and the prior must recover that
            # from the trend. Only for a dose does it have a wide slope with which to do so.
            names = ("selected_terms", *UNIT_GROUPS) if is_dose else "covariates"
            self._fit_trend(self.features.get_slice(names), residuals)
        residuals = (residuals - self.trend[0] - self.features.matrix @ self.trend[1:]) / self.scale
        inputs = self.features.insert(after={"treatment": treatment})
        rows = Dataset.from_numpy(inputs.matrix, np.zeros(len(y), np.int32), np.float32(residuals))
        self.training = WeightedDataset(rows, np.ones(len(y)))
        inflation = to_float32(self.propensity.inflation)
        self.hyperprior = StructuredHyperprior(likelihood, inflation, inputs.layout, is_dose)

    def sample_models(self, engine: Engine, rng: np.random.Generator) -> ModelDraws:
        """Draw from a variational posterior over the hyperparameters, and refine the sites."""
        row_count = len(self.training.weights)
        count = 2 * int(np.clip(CONDITIONED_ROW_COUNT // (2 * row_count), 2, MAX_DRAW_COUNT // 2))
        hyperposterior = fit_hyperparameters(self.hyperprior, self.training.data, rng)
        models = hyperposterior.sample_models(engine.limit_draw_count(count, row_count), rng)
        [mean_model] = hyperposterior.sample_models(1, rng)
        draws = ModelDraws(models, hyperposterior.cavity)
        if mean_model.likelihood.is_conjugate:
            return draws
        conditioner = Conditioner.from_draws(engine, self.training, draws)
        return draws._replace(cavity=conditioner.compute_cavity(mean_model, rng))

    def build_model(
        self, draws: ModelDraws, result: InferenceResult, engine: str
    ) -> StructuredModel:
        """Return the model whose posterior is the sum of the trend, the GP and any networks."""
        names = (*dict(self.features.layout), "treatment")
        process = result.posterior, names, self.scale, VARIANCE_INFLATION_FACTOR * self.scale**2
        posterior = sum_terms(self.data.study, self.features, self.trend, [process, *self.terms])
        engine, draw_count = (TWO_STAGE, MAX_DRAW_COUNT) if self.terms else (engine, 2)
        config = EstimationConfig(approximate_draw_count=draw_count, covariance_row_count=128)
        return StructuredModel(self.data.study, posterior, engine, config, self.propensity)

    def _fit_networks(self, seed: int) -> np.ndarray:
        """Add the cross-fitted networks to `terms`, and return their out-of-fold residuals."""
        data = self.data
        graphs = data.study.pack_graphs(data.distinct)
        training = Dataset.from_numpy(self.features[UNIT_GROUPS], data.t, data.y)
        members = []
        residuals = data.y.copy()
        for member, rows, predictions in train_members(training, data.columns, graphs, seed):
            members.append(member)
            residuals[rows] = data.y[rows] - predictions
        names = (*UNIT_GROUPS, "treatment" if graphs is None else "graph_index")
        # The members share most of their rows, so their mean has the jackknife's variance.
        factor = VARIANCE_INFLATION_FACTOR * (FOLD_COUNT - 1)
        self.terms.append((Mixture(tuple(members)), names, 1.0, factor))
        return residuals

    def _fit_trend(self, columns: slice, y: np.ndarray) -> None:
        """Set `trend` and `scale` by a ridge regression of `y` on `columns` of the features.

        As SIN's first stage does, this removes a baseline that would dominate the effects.
        """
        from sklearn.linear_model import RidgeCV  # Slow to import.

        ridge = RidgeCV(np.logspace(-3, 4, 15)).fit(np.float64(self.features.matrix[:, columns]), y)
        self.trend[0], self.trend[1:][columns] = ridge.intercept_, ridge.coef_
        self.scale = max(float(np.sqrt(-ridge.best_score_)), 1e-3)  # A linear `y` would give 0.
