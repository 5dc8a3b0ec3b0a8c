"""The joint prior over all arms: `cov(f(x, t), f(x', t')) = Σ_q k_q(x, x') B_q[t, t']`.

Equation numbers refer to the CMDE paper, whose α's are the entries of the mixing matrices.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, ScalarLike

from cmde_jax.data.dataset import OtherRows, Rows
from cmde_jax.prior.architectures import Architecture, KernelMatrix
from cmde_jax.prior.components import AbstractComponent, Component, Embedding, Mixing
from cmde_jax.prior.tangents import Limit

ArmWeights = Float[Array, "rows arms"]
OtherArmWeights = Float[Array, "other_rows arms"]


class Prior(struct.PyTreeNode):
    """A sum of independent components: an ICM (eq. 4) if there is one, or else an LMC (eq. 5).

    Build one with `icm` and `lmc`.

    Attributes:
        components: The components, which all have the same number of arms.
    """

    components: tuple[AbstractComponent, ...]

    @property
    def arms(self) -> int:
        """The number of arms."""
        return self.components[0].mixing.shape[-2]

    def with_width(self, width: int) -> "Prior":
        """Resize the hidden layers of every component.

        Args:
            width: The number of units in every hidden layer.

        Returns:
            A copy of this prior with that width.
        """
        return Prior(tuple(component.with_width(width) for component in self.components))

    def covariance(
        self, x1: Rows, weights1: ArmWeights, x2: OtherRows, weights2: OtherArmWeights
    ) -> KernelMatrix:
        """Compute the covariance between weighted sums of the arms, at infinite width.

        Args:
            x1: The first set of rows.
            weights1: The weight of each arm in each row of `x1`. One-hot weights select an arm,
                and `[-1, 1]` gives the effect.
            x2: The second set of rows.
            weights2: The weight of each arm in each row of `x2`.

        Returns:
            The matrix with entries `cov(weights1[i] · f(x1[i]), weights2[j] · f(x2[j]))`.
        """
        return self.pairwise(self.embed(x1, weights1), self.embed(x2, weights2))

    def embed(self, x: Rows, weights: ArmWeights) -> Embedding:
        """Compute the part of `covariance` that depends on one row at a time.

        Args:
            x: The covariates.
            weights: The weight of each arm in each row.

        Returns:
            An argument for `pairwise`.
        """
        parts = [
            c.embed(x, jnp.sum(weights[:, :, None] * c.mixing[None], axis=1))
            for c in self.components
        ]
        nonlinear = [entry for part in parts for entry in part.nonlinear]
        return Embedding(jnp.hstack([part.linear for part in parts]), nonlinear)

    def pairwise(self, left: Embedding, right: Embedding) -> KernelMatrix:
        """Compute `covariance` from embedded rows. The linear components share one matrix product.

        Args:
            left: The result of `embed` for the first set of rows.
            right: The result of `embed` for the second set of rows.

        Returns:
            The covariance matrix.
        """
        total = jnp.matmul(left.linear, right.linear.T, precision="highest")
        kernels = [kernel for c in self.components for kernel in c.nonlinear_kernels]
        for kernel, (u, a), (v, b) in zip(kernels, left.nonlinear, right.nonlinear, strict=True):
            total += kernel(u, v) * jnp.matmul(a, b.T, precision="highest")
        return total

    def variance(self, x: Rows) -> Float[Array, "rows arms arms"]:
        """Compute the prior covariance between the arms, at infinite width.

        Args:
            x: The covariates.

        Returns:
            The matrix `Σ_q k_q(x, x) B_q` for each row.
        """
        terms = [component.variance(x) for component in self.components]
        return sum(terms[1:], terms[0])

    @functools.partial(jax.jit, static_argnames="limit")
    def tangents_kernel(
        self, x1: Rows, x2: OtherRows, limit: Limit
    ) -> Float[Array, "rows arms other_rows arms"]:
        """Compute the matrix-valued infinite-width kernel with neural-tangents.

        Args:
            x1: The first set of rows.
            x2: The second set of rows.
            limit: "nngp" for the NNGP kernel, or "ntk" for the neural tangent kernel.

        Returns:
            The kernel between each row and arm of `x1` and each row and arm of `x2`.
        """
        terms = [component.tangents_kernel(x1, x2, limit) for component in self.components]
        return sum(terms[1:], terms[0])


def icm(architecture: Architecture, mixing: Mixing) -> Prior:
    """Build an intrinsic coregionalization model, with the kernel `k(x, x') B[t, t']` (eq. 4).

    Args:
        architecture: The architecture of every network, which defines `k`.
        mixing: The coefficient of each network in each arm, so that `B = mixing @ mixing.T`.

    Returns:
        A prior with one component.

    Examples:
        >>> from cmde_jax.prior import Dense
        >>> icm(Dense("erf"), jnp.eye(3)).arms
        3
    """
    return Prior((Component(architecture, mixing),))


def lmc(*priors: Prior) -> Prior:
    """Build a linear model of coregionalization: a sum of independent priors (eq. 20 to 23).

    Args:
        *priors: One or more priors with the same number of arms.

    Returns:
        A prior with the components of all `priors`.

    Raises:
        ValueError: If `priors` is empty, or their arm counts differ.
    """
    arm_counts = [prior.arms for prior in priors]
    if len(set(arm_counts)) != 1:
        raise ValueError(f"Expected one or more priors with equal arm counts, got {arm_counts}.")
    return Prior(tuple(component for prior in priors for component in prior.components))


def three_networks(
    control: ScalarLike, treated: ScalarLike, shared: ScalarLike
) -> Float[Array, "2 3"]:
    """Build the mixing `f₀ = α_H f_H + α_HT f_HT`, `f₁ = α_T f_T + α_HT f_HT` (eq. 8 to 11).

    Args:
        control: The coefficient `α_H` of the control arm's private network.
        treated: The coefficient `α_T` of the treated arm's private network.
        shared: The coefficient `α_HT` of the network that both arms share.

    Returns:
        The mixing matrix of two arms and three networks.

    Examples:
        >>> mixing = three_networks(control=1.0, treated=2.0, shared=3.0)
        >>> (mixing @ mixing.T).tolist()
        [[10.0, 9.0], [9.0, 13.0]]
    """
    return many_arms(jnp.array([control, treated], float), jnp.array([shared], float))


def two_networks(alpha: Float[Array, "2"], beta: Float[Array, "2"]) -> Float[Array, "2 2"]:
    """Build the mixing `f_t = α_t f_A + β_t f_B` (Appendix C).

    Unlike `three_networks`, it allows a negative correlation between the arms.

    Args:
        alpha: The coefficient of the first network in each arm.
        beta: The coefficient of the second network in each arm.

    Returns:
        The mixing matrix of two arms and two networks.
    """
    return jnp.stack([alpha, beta], axis=1)


def many_arms(private: Float[Array, " arms"], shared: Float[Array, " pairs"]) -> Mixing:
    """Build a mixing with one network for each arm, and one for each pair of arms (eq. 24).

    Args:
        private: The coefficient of each arm's private network.
        shared: The coefficient of each pair's network, in the order (0, 1), (0, 2), …, (1, 2), …

    Returns:
        The mixing matrix, with the private networks first.

    Raises:
        ValueError: If `shared` does not have one entry for each pair.

    Examples:
        >>> many_arms(jnp.ones(3), jnp.array([2.0, 3.0, 4.0]))[0].tolist()
        [1.0, 0.0, 0.0, 2.0, 3.0, 0.0]
    """
    arms = range(len(private))
    mask = jnp.array([[arm in pair for pair in itertools.combinations(arms, 2)] for arm in arms])
    if shared.shape != mask.shape[1:]:
        raise ValueError(
            f"{len(private)} arms need {mask.shape[1]} shared coefficients, one for each pair, "
            f"but shared has shape {shared.shape}."
        )
    return jnp.hstack([jnp.diag(private), jnp.where(mask, shared[None, :], 0)])
