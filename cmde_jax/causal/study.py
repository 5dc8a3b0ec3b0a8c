"""The encoded training data, together with the encoders that read new rows in the same way."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cmde_jax.causal.sampling import SamplingDesign
from cmde_jax.data.inputs import Inputs
from cmde_jax.likelihood import Likelihood
from cmde_jax.preprocessing.arguments import FitArguments, drop_shared_columns, validate_row_count
from cmde_jax.preprocessing.arms import Arm, Arms, read_arms
from cmde_jax.preprocessing.containers import has_column_names, to_series
from cmde_jax.preprocessing.modalities.collection import ModalityEncoders
from cmde_jax.preprocessing.ordering import order_arms, order_rows, project_rows
from cmde_jax.preprocessing.outcome import OutcomeEncoder, OutcomeLabel
from cmde_jax.preprocessing.table.covariates import encode_covariates, read_covariates
from cmde_jax.preprocessing.table.encoder import CategoricalColumn, NumericColumn, TableEncoder
from cmde_jax.preprocessing.table.number_format import resolve_arguments

# The input groups that are ordinary columns, as opposed to the feature blocks of a modality.
TABULAR_GROUPS = ("confounders", "covariates", "components")

ColumnIndices = dict[tuple[int, ...], NumericColumn | CategoricalColumn]


@dataclass(frozen=True)
class BaseStudy:
    """What every estimator keeps of its training data.

    Attributes:
        encoder: The encoder of the table in `X`.
        outcome: The encoder of `Y`, which holds the likelihood.
        inputs: The encoded rows.
    """

    encoder: TableEncoder
    outcome: OutcomeEncoder
    inputs: Inputs

    @property
    def units(self) -> Inputs:
        """The inputs that effects are a function of: all but `W`."""
        return self.inputs.drop("confounders")

    @functools.cached_property
    def column_indices(self) -> ColumnIndices:
        """Each column of the table, keyed by its indices in `units`."""
        return self.encoder.get_column_indices()


@dataclass(frozen=True)
class Study(BaseStudy):
    """A study whose treatment has arms.

    Attributes:
        confounders: The encoder of `W`.
        arms: The labels of the arms.
        sampling: The sampling design.
        names: The names of the outcome and of the treatment.
        t: The index of each row's arm.
        y: The scaled outcomes.
        modalities: The encoders of the images and embeddings in `X`.
    """

    confounders: TableEncoder
    arms: Arms
    sampling: SamplingDesign
    names: tuple[str, str]
    t: np.ndarray
    y: np.ndarray
    modalities: ModalityEncoders = field(default_factory=ModalityEncoders)

    @functools.cached_property
    def arm_order(self) -> np.ndarray:
        """The arms in an order that depends neither on their labels nor on the control."""
        return order_arms(self.t, self.y, project_rows(self.inputs.matrix))

    @functools.cached_property
    def row_order(self) -> np.ndarray:
        """The row indices in an order that does not depend on the order of the input."""
        ranks = np.argsort(self.arm_order)[self.t]
        sampling = self.sampling
        groups = () if sampling.groups is None else (sampling.groups,)
        return order_rows(self.inputs.matrix, self.y, ranks, sampling.weights, *groups)

    @functools.cached_property
    def level_codes(self) -> list[np.ndarray]:
        """The rows' level indices in each column of many levels, with the finest column last."""
        in_w = self.confounders.decode_many_levels(self.inputs[TABULAR_GROUPS])
        in_x = self.encoder.decode_many_levels(self.inputs["covariates"])
        return sorted([*in_w.values(), *in_x.values()], key=np.max)

    @functools.cached_property
    def sample_means(self) -> np.ndarray:
        """The unweighted mean of `y` in each arm."""
        return np.bincount(self.t, self.y) / np.bincount(self.t)

    def take(self, rows: np.ndarray) -> "Study":
        """Return the study of `rows`, which are indices or a mask."""
        inputs, sampling = self.inputs.take(rows), self.sampling.take(rows)
        return replace(self, inputs=inputs, sampling=sampling, t=self.t[rows], y=self.y[rows])

    def canonicalize(self) -> "Study":
        """Return the study with its rows in `row_order` and its arms renumbered by `arm_order`."""
        study = self.take(self.row_order)
        order = self.arm_order
        known = study.sampling.propensities
        sampling = replace(study.sampling, propensities=None if known is None else known[:, order])
        arms = Arms(tuple(self.arms.labels[arm] for arm in order))
        t = np.argsort(order).astype(np.int32)[study.t]
        return replace(study, arms=arms, t=t, sampling=sampling)


def read_outcome(
    arguments: FitArguments,
    likelihood: str | Likelihood,
    positive_label: OutcomeLabel | None,
    allow_log_link: bool = False,
) -> tuple[FitArguments, OutcomeEncoder, np.ndarray]:
    """Return the aligned `arguments` in one number format, the outcome's encoder, and `y`."""
    arguments.validate_alignment()
    numeric = {name: getattr(arguments, name) for name in ("Y", "T", "X", "W", "sample_weight")}
    arguments = arguments._replace(**resolve_arguments(**numeric))
    column = validate_row_count(arguments.Y)
    return arguments, *OutcomeEncoder.fit_transform(
        column, likelihood, positive_label, allow_log_link
    )


def read_study(
    arguments: FitArguments,
    control: Arm | None,
    positive_label: OutcomeLabel | None = None,
    likelihood: str | Likelihood = "auto",
) -> Study:
    """Validate and encode `arguments`, whose `X` is the table without any modality."""
    arguments, outcome, y = read_outcome(arguments, likelihood, positive_label, allow_log_link=True)
    arms, t = read_arms(to_series(arguments.T, "T"), control)
    sampling = SamplingDesign.from_arguments(arguments, arms, t)
    X = arguments.X
    W = drop_shared_columns(arguments.W, arguments.X)
    tables = read_covariates(X, t, y), read_covariates(W, t, y, "W")
    indicators = 1.0 * (t[:, None] == order_arms(t, y)[1:])
    [encoder, confounders], [x, w] = encode_covariates(tables, indicators, sampling.groups)
    groups = {"confounders": w, "covariates": x} if confounders.width else {"covariates": x}
    inputs = Inputs.from_arrays(groups)
    names = _get_name(arguments.Y, "the outcome"), _get_name(arguments.T, "the treatment")
    return Study(encoder, outcome, inputs, confounders, arms, sampling, names, t, y)


def _get_name(values: Any, default: str) -> str:
    return to_series(values, default).name if has_column_names(values) else default
