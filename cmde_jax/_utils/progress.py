"""Progress bars for long computations."""

import functools

from tqdm import tqdm

show_progress = functools.partial(tqdm, leave=False, disable=None)
"""Wrap an iterable in a progress bar that appears only on a terminal, and is cleared at the end."""
