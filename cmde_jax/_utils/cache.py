"""A cache of one result, so that a value and its interval share their computation."""

import hashlib
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

Result = TypeVar("Result")


class LastResultCache(Generic[Result]):
    """The key is a digest of an array's values, so an array that changed in place is a miss."""

    _entry: tuple[object, Result] | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Pickle an empty cache, because the entry derives from the user's last query."""
        return LastResultCache, ()

    def get_or_compute(self, array: np.ndarray, compute: Callable[[], Result]) -> Result:
        """Return the result stored for `array`, or store and return `compute()`."""
        key = array.shape, hashlib.sha256(array.tobytes()).digest()
        entry = self._entry
        if entry is None or entry[0] != key:
            entry = self._entry = key, compute()
        return entry[1]
