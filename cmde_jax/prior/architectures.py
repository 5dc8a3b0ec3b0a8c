"""Architectures: frozen pytrees that define both a finite flax network and its kernel."""

import abc
import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PyTree, ScalarLike

from cmde_jax.data.dataset import OtherRows, Row, Rows
from cmde_jax.prior.activations import ACTIVATIONS
from cmde_jax.prior.layers import FunctionModule, apply_linear
from cmde_jax.prior.tangents import Limit, StaxLayer, compute_stax_kernel, load_stax
from cmde_jax.prior.tiling import compute_tiled_kernel
from cmde_jax.prior.views import Columns, View

KernelMatrix = Float[Array, "rows other_rows"]


class Architecture(struct.PyTreeNode, abc.ABC):
    """A network `f(x) = r · features(x)`, in which every weight is N(0, 1) a priori.

    The vector `r` is the read-out. The ensemble engine uses `features`, the exact engine uses
    `inputs` and `pairwise`, and the convergence checks use `tangents_kernel`.
    """

    @abc.abstractmethod
    def features(self, x: Row) -> Float[Array, " features"]:
        """Apply every layer but the read-out.

        This method declares flax layers, so call it through `network()`.

        Args:
            x: One row of covariates.

        Returns:
            The vector that the read-out multiplies.
        """

    @abc.abstractmethod
    def inputs(self, x: Rows) -> PyTree:
        """Compute the input of the first layer.

        Args:
            x: The covariates.

        Returns:
            A pytree of arrays whose first axis indexes the rows of `x`.
        """

    @abc.abstractmethod
    def pairwise(self, u: PyTree, v: PyTree) -> KernelMatrix:
        """Compute the NNGP kernel from the inputs of the first layer.

        Args:
            u: The result of `inputs` for the first set of rows.
            v: The result of `inputs` for the second set of rows.

        Returns:
            The kernel matrix.
        """

    @abc.abstractmethod
    def tangents_kernel(self, x1: Rows, x2: OtherRows, limit: Limit) -> KernelMatrix:
        """Compute an infinite-width kernel with neural-tangents.

        Args:
            x1: The first set of rows.
            x2: The second set of rows.
            limit: "nngp" for the NNGP kernel, or "ntk" for the neural tangent kernel.

        Returns:
            The kernel matrix.
        """

    @abc.abstractmethod
    def with_width(self, width: int) -> "Architecture":
        """Resize the hidden layers.

        Args:
            width: The number of units in every hidden layer.

        Returns:
            A copy of this architecture with that width.
        """

    @property
    @abc.abstractmethod
    def bias_order(self) -> float:
        """The order of the relative error of the finite network's covariance against `kernel`."""

    @property
    def is_linear(self) -> bool:
        """Whether the network has no hidden layer, so that `features` is exact at any width."""
        return False

    def network(self) -> nn.Module:
        """Build the finite network.

        Returns:
            The flax module that maps one row to its `features`.
        """
        return FunctionModule(self.features)

    def kernel(self, x1: Rows, x2: OtherRows) -> KernelMatrix:
        """Compute the NNGP kernel, which is `E[f(x1) f(x2)]` at infinite width.

        Args:
            x1: The first set of rows.
            x2: The second set of rows.

        Returns:
            The kernel matrix.
        """
        return compute_tiled_kernel(self.pairwise, self.inputs(x1), self.inputs(x2))

    def variance(self, x: Rows) -> Float[Array, " rows"]:
        """Compute the prior variance of the network at infinite width.

        Args:
            x: The covariates.

        Returns:
            The diagonal of `kernel(x, x)`.
        """
        return jax.vmap(lambda row: self.kernel(row, row)[0, 0])(x[:, None])


class Layered(Architecture):
    """The base class of architectures that stack `depth` hidden layers.

    Every layer, including the read-out, computes `weight_std · W h / √fan_in + bias_std · b`.
    Theorem 3.1 of the CMDE paper omits the factor `1/√fan_in`, without which no limit exists.

    Attributes:
        activation: "relu", "erf", "gelu", "cosine", "tanh" or "softplus". The last two have no
            closed-form kernel, so their kernel needs neural-tangents.
        depth: The number of hidden layers.
        width: The number of units in each hidden layer of the finite network.
        weight_std: The scale of each layer's weights.
        bias_std: The scale of each layer's biases.
        view: The fixed transform from a row to the input of the first layer.
    """

    activation: str = struct.field(pytree_node=False, default="relu")
    depth: int = struct.field(pytree_node=False, default=1)
    width: int = struct.field(pytree_node=False, default=512)
    weight_std: ScalarLike = 1.0
    bias_std: ScalarLike = 0.5
    view: View = Columns()

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            names = ", ".join(ACTIVATIONS)
            raise ValueError(f"activation must be one of {names}, but got {self.activation!r}.")
        if self.depth < 0 or self.width < 1:
            raise ValueError(
                f"Expected depth >= 0 and width >= 1, but got {self.depth} and {self.width}."
            )

    @abc.abstractmethod
    def stax_layer(self) -> StaxLayer:
        """Build the same network in neural-tangents.

        Returns:
            The `(init_fn, apply_fn, kernel_fn)` of a layer that takes the result of `inputs`.
        """

    def pairwise(self, u: PyTree, v: PyTree) -> KernelMatrix:
        # A subclass with a closed-form kernel overrides this.
        return compute_stax_kernel(self.stax_layer, u, v, "nngp")

    def tangents_kernel(self, x1: Rows, x2: OtherRows, limit: Limit) -> KernelMatrix:
        return compute_stax_kernel(self.stax_layer, self.inputs(x1), self.inputs(x2), limit)

    def moment(self, inputs: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """Propagate a second moment through one linear layer.

        Args:
            inputs: The second moment of the layer's inputs.

        Returns:
            The second moment of its outputs, `weight_std² · inputs + bias_std²`.
        """
        return self.weight_std**2 * inputs + self.bias_std**2

    def scaled(self, h: Float[Array, "*rows inputs"]) -> Float[Array, "*rows _"]:
        """Prepare activations for a linear layer with standard normal weights and no bias.

        Args:
            h: The activations of the previous layer.

        Returns:
            `weight_std · h / √fan_in`, with `bias_std` appended to the last axis.
        """
        # Padding, unlike concatenation, causes no transpose under `vmap`.
        padding = [(0, 0, 0)] * (h.ndim - 1) + [(0, 1, 0)]
        h = h * (self.weight_std / math.sqrt(h.shape[-1]))
        return jax.lax.pad(h, jnp.asarray(self.bias_std, h.dtype), padding)

    def with_width(self, width: int) -> "Layered":
        return self.replace(width=width)

    @property
    def bias_order(self) -> float:
        """`(depth − 1) / width`: with one hidden layer, the covariance is exact at any width."""
        return max(self.depth - 1, 0) / self.width


class Dense(Layered):
    """A fully connected network with `depth` hidden layers. Depth 0 is a linear model.

    Attributes:
        activation: "relu", "erf", "gelu", "cosine", "tanh" or "softplus". The last two have no
            closed-form kernel, so their kernel needs neural-tangents.
        depth: The number of hidden layers.
        width: The number of units in each hidden layer of the finite network.
        weight_std: The scale of each layer's weights.
        bias_std: The scale of each layer's biases.
        view: The fixed transform from a row to the input of the first layer.

    Examples:
        One cosine layer with no bias has the RBF kernel.

        >>> x = jnp.array([[0.0], [1.0]])
        >>> rbf = Dense("cosine", bias_std=0.0).kernel(x, x)
        >>> bool(jnp.isclose(rbf[0, 1], jnp.exp(-0.5)))
        True
    """

    def features(self, x: Row) -> Float[Array, " features"]:
        h = self.scaled(self.view(x))
        for _ in range(self.depth):
            h = self.scaled(ACTIVATIONS[self.activation].function(apply_linear(h, self.width)))
        return h

    def inputs(self, x: Rows) -> Float[Array, "rows inputs"]:
        return self.view(x)

    def kernel(self, x1: Rows, x2: OtherRows) -> KernelMatrix:
        # Linear and cosine kernels are computed in place, so tiling would only add a copy.
        if self.is_linear or self.activation == "cosine":
            return self.pairwise(self.inputs(x1), self.inputs(x2))
        return super().kernel(x1, x2)

    def pairwise(self, u: Rows, v: OtherRows) -> KernelMatrix:
        # `c` is the covariance of the pre-activations, and `p` and `q` are their variances.
        moment = self.moment
        c = moment(jnp.matmul(u, v.T, precision="highest") / u.shape[1])
        p, q = moment(jnp.mean(u**2, axis=1)[:, None]), moment(jnp.mean(v**2, axis=1)[None, :])
        for _ in range(self.depth):
            if (dual := ACTIVATIONS[self.activation].dual) is None:
                return super().pairwise(u, v)
            c, p, q = moment(dual(c, p, q)), moment(dual(p, p, p)), moment(dual(q, q, q))
        return c

    def stax_layer(self) -> StaxLayer:
        stax = load_stax()
        linear = stax.Dense(self.width, self.weight_std, self.bias_std)
        activation = ACTIVATIONS[self.activation].build_layer(stax)
        return stax.serial(*[linear, activation] * self.depth, linear)

    @property
    def is_linear(self) -> bool:
        return self.depth == 0


class Product(Architecture):
    """A product of networks, one for each modality, whose kernel is the product of their kernels.

    The network is `f(x) = Σⱼ rⱼ Πₘ Zₘⱼ(x) / √J`, where factor `m` has `J` outputs `Zₘ`. It departs
    from eq. 25 of the CMDE paper in two ways. It includes the factor `1/√J`, and it has a read-out
    `r` instead of a vector of ones, which does not change the NNGP kernel.

    Attributes:
        factors: The architectures. The view of each one selects the columns of its modality.
        width: The number `J` of outputs of each factor.
    """

    factors: tuple[Architecture, ...]
    width: int = struct.field(pytree_node=False, default=512)

    def features(self, x: Row) -> Float[Array, " features"]:
        outputs = [apply_linear(factor.features(x), self.width) for factor in self.factors]
        return functools.reduce(jnp.multiply, outputs) / math.sqrt(self.width)

    def inputs(self, x: Rows) -> list[PyTree]:
        return [factor.inputs(x) for factor in self.factors]

    def pairwise(self, u: list[PyTree], v: list[PyTree]) -> KernelMatrix:
        kernels = [factor.pairwise(a, b) for factor, a, b in zip(self.factors, u, v, strict=True)]
        return functools.reduce(jnp.multiply, kernels)

    def tangents_kernel(self, x1: Rows, x2: OtherRows, limit: Limit) -> KernelMatrix:
        # By the product rule, the NTK is the read-out's term, plus each factor's NTK times the NNGP
        # kernels of the other factors.
        nngp = ntk = jnp.ones((len(x1), len(x2)), x1.dtype)
        for factor in self.factors:
            factor_nngp = factor.tangents_kernel(x1, x2, "nngp")
            if limit == "ntk":
                ntk = ntk * factor_nngp + nngp * factor.tangents_kernel(x1, x2, "ntk")
            nngp = nngp * factor_nngp
        return ntk if limit == "ntk" else nngp

    def with_width(self, width: int) -> "Product":
        return Product(tuple(factor.with_width(width) for factor in self.factors), width)

    @property
    def bias_order(self) -> float:
        return sum(factor.bias_order for factor in self.factors)
