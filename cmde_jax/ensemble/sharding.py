"""Sharding of members and rows across devices, on one or more hosts."""

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

MEMBER_AXIS, ROW_AXIS = "members", "rows"

Tree = TypeVar("Tree")


def device_mesh(members: int = 1, devices: Sequence[Any] | None = None) -> Mesh:
    """Arrange devices in a mesh with a member axis and a row axis.

    Inside `jax.set_mesh(device_mesh(...))`, the functions of this package shard their work across
    the mesh. Outside it, they use one device.

    Args:
        members: The number of shards of the member axis. The devices that hold one such shard
            divide the rows between them.
        devices: The devices to use. The default is every device of every host.

    Returns:
        A mesh of shape `(members, len(devices) // members)`.

    Raises:
        ValueError: If `members` does not divide the number of devices.

    Examples:
        >>> dict(device_mesh(devices=jax.devices()[:1]).shape)
        {'members': 1, 'rows': 1}
    """
    devices = jax.devices() if devices is None else devices
    if members < 1 or len(devices) % members:
        raise ValueError(f"members must divide the {len(devices)} device(s), but got {members}.")
    return Mesh(np.reshape(devices, (members, -1)), (MEMBER_AXIS, ROW_AXIS))


def get_shard_count(axis: str) -> int:
    """Return the size of `axis` in the current mesh, or 1 if the mesh has no such axis."""
    return jax.sharding.get_abstract_mesh().shape.get(axis, 1)


def shard_leading_axis(tree: Tree, axis: str) -> Tree:
    """Shard the first axis of every array in `tree` along `axis` of the current mesh, if any."""
    if get_shard_count(axis) == 1:
        return tree
    return jax.lax.with_sharding_constraint(tree, PartitionSpec(axis))
