"""Named groups of input columns, stored side by side in the one matrix that a prior reads."""

import itertools
from collections.abc import Mapping

import numpy as np
from flax import struct
from jaxtyping import Float


class Inputs(struct.PyTreeNode):
    """A matrix whose columns are addressed by group name, never by offset.

    A name such as `"blocks/linear"` also addresses every group below it, such as
    `"blocks/linear/image"`. Groups that are requested together must be adjacent.

    Attributes:
        matrix: The columns of all groups, in the order of `layout`.
        layout: The name and the column count of each group.

    >>> arrays = {"confounders": np.zeros((1, 2)), "covariates": np.ones((1, 1))}
    >>> inputs = Inputs.from_arrays(arrays)
    >>> inputs["covariates"].tolist(), inputs.get_slice("covariates")
    ([[1.0]], slice(2, 3, None))
    """

    matrix: Float[np.ndarray, "rows columns"]
    layout: tuple[tuple[str, int], ...] = struct.field(pytree_node=False)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Inputs":
        """Concatenate `arrays` in float32. A single float32 array is not copied."""
        layout = tuple((name, array.shape[1]) for name, array in arrays.items())
        parts = [np.asarray(array, np.float32) for array in arrays.values()]
        return cls(parts[0] if len(parts) == 1 else np.hstack(parts), layout)

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, names: str | tuple[str, ...]) -> Float[np.ndarray, "rows _"]:
        """Return a view of the columns of the groups `names`."""
        return self.matrix[:, self.get_slice(names)]

    def get_slice(self, names: str | tuple[str, ...]) -> slice:
        """Return the column range of those groups in `names` that are present."""
        prefixes = tuple(f"{name}/" for name in ([names] if isinstance(names, str) else names))
        stops = itertools.accumulate(width for _, width in self.layout)
        ranges = [
            (stop - width, stop)
            for (name, width), stop in zip(self.layout, stops, strict=True)
            if f"{name}/".startswith(prefixes)
        ]
        if not ranges or any(a[1] != b[0] for a, b in itertools.pairwise(ranges)):
            raise KeyError(f"Expected adjacent groups of {self.layout}, but got {names!r}.")
        return slice(ranges[0][0], ranges[-1][1])

    def take(self, rows: np.ndarray | slice) -> "Inputs":
        """Return the same groups at `rows`."""
        return self.replace(matrix=self.matrix[rows])

    def drop(self, name: str) -> "Inputs":
        """Return a view without the group `name`, which must be the first, the last or absent."""
        layout = tuple(group for group in self.layout if group[0] != name)
        return Inputs(self[tuple(dict(layout))], layout)

    def insert(
        self, before: Mapping[str, np.ndarray] = {}, after: Mapping[str, np.ndarray] = {}
    ) -> "Inputs":
        """Return a copy with further groups `before` and `after` the present ones."""
        return Inputs.from_arrays({**before, **{n: self[n] for n, _ in self.layout}, **after})
