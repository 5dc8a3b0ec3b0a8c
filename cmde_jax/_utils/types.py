"""Types for annotations."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

# The leaf of a pytree that is used both on the host and on a device. Type checkers cannot tell
# which of the two a given instance holds.
if TYPE_CHECKING:
    Leaf = Any
else:
    Leaf = jax.Array | np.ndarray
