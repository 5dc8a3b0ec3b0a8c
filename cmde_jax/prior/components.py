"""The components of a prior: independent networks, and their coefficients in each arm."""

import abc
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from cmde_jax.data.dataset import OtherRows, Row, Rows
from cmde_jax.prior.architectures import Architecture, Dense, KernelMatrix
from cmde_jax.prior.tangents import Limit
from cmde_jax.prior.views import View

Mixing = Float[Array, "arms networks"]
Loadings = Float[Array, "rows networks"]
ArmKernel = Float[Array, "rows arms other_rows arms"]


class Embedding(NamedTuple):
    """The per-row quantities from which `Prior.pairwise` computes a covariance matrix.

    Attributes:
        linear: The concatenated features of all linear components.
        nonlinear: For each other component, its inputs and each row's loadings on its networks.
    """

    linear: Float[Array, "rows features"]
    nonlinear: list[tuple[PyTree, Float[Array, "rows _networks"]]]


class AbstractComponent(struct.PyTreeNode, abc.ABC):
    """One term `f = mixing @ networks` of a `Prior`. A subclass has the field `mixing`."""

    if TYPE_CHECKING:  # A field declared here would precede the fields of each subclass.

        @property
        def mixing(self) -> Mixing: ...

    @abc.abstractmethod
    def embed(self, x: Rows, loadings: Loadings) -> Embedding:
        """Return this term's part of `Prior.embed`, given each row's loading on each network."""

    @property
    @abc.abstractmethod
    def nonlinear_kernels(self) -> list[Callable[[PyTree, PyTree], KernelMatrix]]:
        """The kernel function for each entry of `embed(...).nonlinear`."""

    @abc.abstractmethod
    def variance(self, x: Rows) -> Float[Array, "rows arms arms"]:
        """Return the covariance between the arms at each row of `x`, at infinite width."""

    @abc.abstractmethod
    def tangents_kernel(self, x1: Rows, x2: OtherRows, limit: Limit) -> ArmKernel:
        """Return this term's part of `Prior.tangents_kernel`."""

    @abc.abstractmethod
    def with_width(self, width: int) -> "AbstractComponent":
        """Return a copy with `width` units in every random hidden layer."""

    @property
    @abc.abstractmethod
    def bias_order(self) -> float:
        """The order of the relative error of the finite networks' covariance."""

    @abc.abstractmethod
    def init_hidden(self, key: PRNGKeyArray, x: Row) -> PyTree:
        """Sample the variables of all networks' hidden layers, for rows of the shape of `x`."""

    @abc.abstractmethod
    def apply_hidden(self, variables: PyTree, x: Row) -> Float[Array, "networks features"]:
        """Return the activations at `x` that each network's read-out multiplies."""


class Component(AbstractComponent):
    """Independent networks of one architecture, mixed into the arms: `f = mixing @ networks`.

    Attributes:
        architecture: The architecture of every network, which defines the kernel `k_q`.
        mixing: The coefficient of each network in each arm.
    """

    architecture: Architecture
    mixing: Mixing

    @property
    def coregionalization(self) -> Float[Array, "arms arms"]:
        """The coregionalization matrix `B = mixing @ mixing.T`."""
        return jnp.matmul(self.mixing, self.mixing.T, precision="highest")

    def embed(self, x: Rows, loadings: Loadings) -> Embedding:
        if not self.architecture.is_linear:
            return Embedding(x[:, :0], [(self.architecture.inputs(x), loadings)])
        features = jax.vmap(self.architecture.features)(x)
        return Embedding((loadings[:, :, None] * features[:, None]).reshape(len(x), -1), [])

    @property
    def nonlinear_kernels(self) -> list[Callable[[PyTree, PyTree], KernelMatrix]]:
        return [] if self.architecture.is_linear else [self.architecture.pairwise]

    def variance(self, x: Rows) -> Float[Array, "rows arms arms"]:
        variance = self.architecture.variance(x)
        return jnp.tensordot(variance, self.coregionalization, 0, precision="highest")

    def tangents_kernel(self, x1: Rows, x2: OtherRows, limit: Limit) -> ArmKernel:
        kernel = self.architecture.tangents_kernel(x1, x2, limit)
        return kernel[:, None, :, None] * self.coregionalization[None, :, None, :]

    def with_width(self, width: int) -> "Component":
        return self.replace(architecture=self.architecture.with_width(width))

    @property
    def bias_order(self) -> float:
        return self.architecture.bias_order

    def init_hidden(self, key: PRNGKeyArray, x: Row) -> PyTree:
        network_keys = jax.random.split(key, self.mixing.shape[1])
        return jax.vmap(self.architecture.network().init, (0, None))(network_keys, x)

    def apply_hidden(self, variables: PyTree, x: Row) -> Float[Array, "networks features"]:
        apply: Callable[..., PyTree] = self.architecture.network().apply
        return jax.vmap(apply, (0, None), axis_size=self.mixing.shape[1])(variables, x)


class UnitComponent(AbstractComponent):
    """Fixed hidden units with their own loadings: `f(x, t) = Σᵤ mixing[t, u] wᵤ φᵤ(x)`.

    Each unit `φᵤ` is a network whose only weight is its read-out `wᵤ ~ N(0, 1)`, so `U` units
    cost `U` features. There is no factor `1/√U`.

    Attributes:
        view: The transform whose outputs are the units `φᵤ(x)`.
        mixing: The coefficient of each unit in each arm.

    Examples:
        >>> from cmde_jax.prior import Columns
        >>> UnitComponent(Columns(), jnp.eye(2)).variance(jnp.array([[2.0, 3.0]])).tolist()
        [[[4.0, 0.0], [0.0, 9.0]]]
    """

    view: View
    mixing: Mixing

    def embed(self, x: Rows, loadings: Loadings) -> Embedding:
        return Embedding(loadings * self._compute_units(x), [])

    @property
    def nonlinear_kernels(self) -> list[Callable[[PyTree, PyTree], KernelMatrix]]:
        return []

    def variance(self, x: Rows) -> Float[Array, "rows arms arms"]:
        squares, mixing = self._compute_units(x) ** 2, self.mixing
        return jnp.einsum("nu,au,bu->nab", squares, mixing, mixing, precision="highest")

    def tangents_kernel(self, x1: Rows, x2: OtherRows, limit: Limit) -> ArmKernel:
        def compute_unit_kernel(u: Array, v: Array) -> Array:
            return Dense(depth=0, bias_std=0.0).tangents_kernel(u[:, None], v[:, None], limit)

        kernels = jax.vmap(compute_unit_kernel, 1)(self._compute_units(x1), self._compute_units(x2))
        return jnp.einsum("unm,au,bu->namb", kernels, self.mixing, self.mixing, precision="highest")

    def with_width(self, width: int) -> "UnitComponent":
        return self

    @property
    def bias_order(self) -> float:
        return 0.0

    def init_hidden(self, key: PRNGKeyArray, x: Row) -> PyTree:
        return {}

    def apply_hidden(self, variables: PyTree, x: Row) -> Float[Array, "networks features"]:
        return self._compute_units(x)[:, None]

    def _compute_units(self, x: Float[Array, "*rows columns"]) -> Float[Array, "*rows units"]:
        units = self.view(x)
        if units.shape[-1] != self.mixing.shape[1]:
            raise ValueError(
                f"mixing needs one column for each of the {units.shape[-1]} outputs of view, but "
                f"has shape {self.mixing.shape}."
            )
        return units
