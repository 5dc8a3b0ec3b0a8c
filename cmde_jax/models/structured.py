"""The default hyperprior for structured treatments: sums of `k(x, x') · k(t, t')`, with one arm."""

import math
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from cmde_jax.data import Dataset
from cmde_jax.data.inputs import Inputs
from cmde_jax.models import kernel_factories as kernels
from cmde_jax.models.config import StructuredConfig
from cmde_jax.models.hyperprior import Hyperprior, Model, allocate_zeros
from cmde_jax.models.kernel_factories import build_linear, build_rbf
from cmde_jax.prior import Architecture, Columns, Component, Prior, Product, Projection, Scaled

# The terms. The first three form the baseline, and the others depend on the treatment.
TREND, CURVE, SELECTED, MAIN, BILINEAR, SLOPES, JOINT, CENTRED, IDIOSYNCRATIC = TERMS = range(9)
UNIT_GROUPS = ("propensity_scores", "covariates")


class Scales(NamedTuple):
    """The hyperparameters of the column scales of the units, or of the treatments."""

    relevance: Float[Array, " columns"]
    term_relevance: Float[Array, "terms columns"]
    roughness: Float[Array, " terms"]
    diffuse: Float[Array, " terms"]


class Hyperparameters(NamedTuple):
    """Each entry is N(0, 1) a priori."""

    units: Scales
    treatments: Scales
    amplitudes: Float[Array, " terms"]
    curvature: Float[Array, "2 units"]
    idiosyncratic_scale: Float[Array, ""]
    bilinear_bias: Float[Array, ""]
    directions: Float[Array, "units directions"]
    lengths: Float[Array, "terms directions"]
    noise: Float[Array, ""]
    noise_trend: Float[Array, ""]
    noise_slopes: Float[Array, " columns"]


class StructuredHyperprior(Hyperprior):
    """The default hyperprior for doses, vectors and graphs.

    Attributes:
        inflation: For each treatment column, its sd over that of its difference from `e(x)`.
        layout: The input groups: `treatment_mean`, which is `e(x)`; `selected_terms`;
            `propensity_scores`, which enter only the baseline; `covariates`; and `treatment`.
        is_dose: Whether the treatment is a dose. Only then may the noise depend on it, or else a
            few treatments with large effects would be mistaken for noisy ones.
    """

    inflation: Float[Array, " treatments"]
    layout: tuple[tuple[str, int], ...] = struct.field(pytree_node=False)
    is_dose: bool = struct.field(pytree_node=False)

    config: ClassVar[StructuredConfig] = StructuredConfig()

    def create_zeros(self) -> Hyperparameters:
        terms = (len(TERMS),)
        d = self._count_columns(*UNIT_GROUPS)
        k = self.config.direction_count
        units, treatments = (
            allocate_zeros(
                Scales, relevance=(n,), term_relevance=(*terms, n), roughness=terms, diffuse=terms
            )
            for n in (d, len(self.inflation))
        )
        shapes = {"curvature": (2, d), "directions": (d, k), "noise_slopes": (d + self.is_dose,)}
        zeros = allocate_zeros(Hyperparameters, amplitudes=terms, lengths=(*terms, k), **shapes)
        return zeros._replace(units=units, treatments=treatments)

    def init(self, data: Dataset) -> tuple[Hyperparameters, Hyperparameters]:
        """Start with every column active, since an inactive one has almost no gradient."""
        zeros = self.create_zeros()
        units, treatments = (s._replace(term_relevance=s.term_relevance + 0.7) for s in zeros[:2])
        directions = zeros.directions + self._fit_directions(data)
        initial = zeros._replace(units=units, treatments=treatments, directions=directions)
        return initial, zeros._replace(directions=zeros.directions + 0.5)

    def build_model(self, hyperparameters: Hyperparameters) -> Model:
        h = _shift_for_doses(hyperparameters) if self.is_dose else hyperparameters
        terms = self._build_terms(h)
        config = self.config
        medians = jnp.array(config.term_amplitudes, h.amplitudes.dtype)
        sizes = config.amplitude_factor.transform(h.amplitudes) * medians
        # Nearby doses are similar, so no dose has an idiosyncratic effect.
        terms = terms[:IDIOSYNCRATIC] if self.is_dose else terms
        components = map(Component, terms, sizes[:, None, None])
        intercept = jnp.full((1, 1), config.intercept_sd, sizes.dtype)
        prior = Prior((Component(kernels.build_constant(), intercept), *components))
        slopes = kernels.compute_noise_slopes(h.noise_trend, h.noise_slopes)
        slopes = jnp.pad(slopes, (self._get_view(*UNIT_GROUPS).start, 0))
        log_sd = config.noise.log_sd * h.noise[None] + config.noise.log_mean
        return Model(prior, self.likelihood.with_noise(log_sd, slopes))

    def _build_terms(self, h: Hyperparameters) -> tuple[Architecture, ...]:
        """Return the network of each of `TERMS`."""
        width = self.config.width
        score_count = self._count_columns("propensity_scores")
        x, t = self._compute_scales(h.units), self._compute_scales(h.treatments)
        x, directions = x.at[MAIN:, :score_count].set(0), h.directions.at[:score_count].set(0)
        units, treatment = self._get_view(*UNIT_GROUPS), self._get_view("treatment")
        d, k, dtype = x.shape[1], t.shape[1], self.inflation.dtype
        unread = jnp.zeros((self._count_columns("selected_terms", *UNIT_GROUPS), k), dtype)
        identity = jnp.eye(k, dtype=dtype)
        centred = Projection(jnp.vstack([-identity, unread, identity]))
        curvature = h.units.relevance[None] / 2 + 0.87 * h.curvature
        trends = kernels.build_polynomial_view(x[TREND], curvature, units)
        joint = jnp.concatenate([0.7 * math.sqrt((d + k) / s.shape[1]) * s[JOINT] for s in (x, t)])
        rough = jnp.full_like(t[IDIOSYNCRATIC], 3.0) * jnp.exp(0.4 * h.idiosyncratic_scale)

        def build_product(term: int, factor: Architecture, bias: Array | float = 0.0) -> Product:
            """Multiply `factor` by a linear network on the columns and the learned directions."""
            learned = directions * jnp.exp(h.lengths[term] - 0.7)[None]
            fan_in = math.sqrt(1 + self.config.direction_count / d)
            view = Projection(fan_in * jnp.hstack([jnp.diag(x[term]), learned]), units)
            return Product((build_linear(view).replace(bias_std=bias), factor), width)

        bilinear = build_linear(Scaled(t[BILINEAR], treatment))
        slopes = build_rbf(Scaled(0.7 * t[SLOPES], treatment), width // 2)
        return (
            build_linear(trends),
            build_rbf(Scaled(x[CURVE], units), width),
            build_linear(self._get_view("selected_terms")),
            build_rbf(Scaled(t[MAIN], treatment), width // 2),
            build_product(BILINEAR, bilinear, jnp.exp(h.bilinear_bias)),
            build_product(SLOPES, slopes).replace(width=2 * width),
            build_rbf(Scaled(joint, self._get_view(*UNIT_GROUPS, "treatment")), width),
            build_linear(Scaled(self.inflation * t[CENTRED], centred)),
            # This is the part of a treatment's effect that its columns do not predict.
            build_product(SLOPES, build_rbf(Scaled(rough, treatment), width // 2), 0.5),
        )

    def _compute_scales(self, h: Scales) -> Float[Array, "terms columns"]:
        """Return inverse length scales under which a few columns are active, or many weakly."""
        z = (h.relevance[None] + h.term_relevance) / 2**0.5
        sparse = kernels.compute_sparse_scales(z, len(h.relevance))
        sparse = sparse * self.config.roughness.transform(h.roughness[:, None])
        return sparse + self.config.diffuse_slope.transform(h.diffuse[:, None])

    def _fit_directions(self, data: Dataset) -> np.ndarray:
        """Return the directions along which the outcome's slope differs most between treatments."""
        inputs = Inputs(np.asarray(data.x, float), self.layout)
        count = self.config.direction_count
        x, t = inputs[UNIT_GROUPS], inputs["treatment"]
        basis = np.linalg.svd(t - t.mean(axis=0), full_matrices=False)[0][:, :8]
        leading = np.linalg.svd((x.T * (data.y - data.y.mean())) @ basis)[0][:, :count]
        return np.pad(leading * math.sqrt(x.shape[1]), ((0, 0), (0, count - leading.shape[1])))

    def _get_view(self, *names: str) -> Columns:
        columns = Inputs(np.empty((0, 0)), self.layout).get_slice(names)
        return Columns(columns.start, columns.stop)

    def _count_columns(self, *names: str) -> int:
        return sum(width for name, width in self.layout if name in names)


def _shift_for_doses(h: Hyperparameters) -> Hyperparameters:
    """Favour a response that curves over the range of doses, and that depends on few columns.

    The average slope gets a wide prior, so that it is not shrunk towards zero.
    """
    return h._replace(
        units=h.units._replace(diffuse=h.units.diffuse - 1.5),
        treatments=h.treatments._replace(diffuse=0.4 * h.treatments.diffuse + 1),
        lengths=h.lengths - 1.5,
        amplitudes=h.amplitudes.at[CENTRED].set(1.0),
    )
