"""One ensemble member, which the CMDE paper calls a baselearner, as the pair `init` and `apply`."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from cmde_jax.data.dataset import Row, Rows
from cmde_jax.prior import Prior


class Weights(struct.PyTreeNode):
    """The parameters of a baselearner. In an `Ensemble`, each array has a leading member axis.

    Attributes:
        hidden: The flax variables of each component, stacked over its networks.
        readout: The concatenated last layers of all networks, with one row for each head. A head
            is one sample of the function. Heads share the hidden layers, so they are cheap.
        mixing: The mixing matrix of each component.
    """

    hidden: tuple[PyTree, ...]
    readout: Float[Array, "*members heads features"]
    mixing: tuple[Float[Array, "*members arms _networks"], ...]


def init(key: PRNGKeyArray, prior: Prior, x: Row, heads: int = 1) -> Weights:
    """Sample the parameters of one baselearner from the prior.

    Args:
        key: The random key.
        prior: The prior, which defines the networks.
        x: One row of covariates. Only its shape and dtype are used.
        heads: The number of read-out heads.

    Returns:
        The parameters for `apply`.
    """
    readout_key, *keys = jax.random.split(key, 1 + len(prior.components))
    hidden = tuple(c.init_hidden(k, x) for c, k in zip(prior.components, keys, strict=True))
    feature_count = sum(h.size for h in jax.eval_shape(_apply_hidden_layers, prior, hidden, x))
    readout = sample_head_normals(readout_key, heads, (feature_count,), x.dtype)
    return Weights(hidden, readout, tuple(component.mixing for component in prior.components))


def apply(prior: Prior, weights: Weights, x: Row) -> Float[Array, "heads arms"]:
    """Evaluate one baselearner on one row (eq. 8 and 9, eq. 20 and 21, or eq. 24).

    Args:
        prior: The prior, which defines the networks.
        weights: The parameters of the baselearner.
        x: One row of covariates.

    Returns:
        The output of each head for each arm.

    Examples:
        >>> from cmde_jax.prior import Dense, icm
        >>> prior, x = icm(Dense(depth=0), jnp.eye(2)), jnp.ones(3)
        >>> weights = jax.eval_shape(lambda: init(jax.random.key(0), prior, x, heads=4))
        >>> jax.eval_shape(apply, prior, weights, x).shape
        (4, 2)
    """
    activations = _apply_hidden_layers(prior, weights.hidden, x)
    # The mixing is folded into the read-out, so that a batch of rows needs one matrix product.
    pairs = zip(weights.mixing, activations, strict=True)
    loadings = jnp.hstack([jnp.repeat(mixing, h.shape[1], axis=1) for mixing, h in pairs])
    features = jnp.concatenate([h.ravel() for h in activations])
    return jnp.dot(weights.readout[:, None] * loadings[None], features, precision="highest")


def compute_features(
    prior: Prior, weights: Weights, x: Rows, arms: Float[Array, "rows arms"]
) -> Float[Array, "features rows"]:
    """Return the matrix `Φ` such that `weights.readout @ Φ` is `arms · f(x)` for each row.

    The row axis is last, as the layers produce it, so that nothing is transposed.
    """
    activations = jax.vmap(_apply_hidden_layers, (None, None, 0), -1)(prior, weights.hidden, x)
    loadings = [jnp.matmul(mixing.T, arms.T, precision="highest") for mixing in weights.mixing]
    pairs = zip(loadings, activations, strict=True)
    return jnp.vstack([(loading[:, None] * h).reshape(-1, len(x)) for loading, h in pairs])


def sample_head_normals(
    key: PRNGKeyArray, head_count: int, shape: tuple[int, ...], dtype: jnp.dtype
) -> Float[Array, "heads *shape"]:
    """Return standard normal samples of `shape` for each head.

    With several heads the samples are centred and rescaled, so that their mean has no variance.
    """
    samples = jax.random.normal(key, (head_count, *shape), jnp.float32).astype(dtype)
    if head_count == 1:
        return samples
    return (samples - samples.mean(axis=0, keepdims=True)) * (head_count / (head_count - 1)) ** 0.5


def _apply_hidden_layers(prior: Prior, hidden: tuple, x: Row) -> list[Array]:
    """Return each component's last activations at `x`, of shape `(networks, features)`."""
    return [c.apply_hidden(v, x) for c, v in zip(prior.components, hidden, strict=True)]
