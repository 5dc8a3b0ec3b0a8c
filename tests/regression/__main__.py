"""Compare fits with the pinned results, or record new ones after a deliberate change.

python -m tests.regression [--record] [CASE ...]
"""

import argparse
import sys
import warnings

import numpy as np

from cmde_jax import OverlapWarning
from tests.regression.cases import CASES, EXPECTED_PATH, compute_results

TOLERANCE = 1e-5


def main():
    """Return 1 if any result differs from its pinned value by more than `TOLERANCE`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--record", action="store_true", help="overwrite the pinned results")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(CASES):
        parser.error(f"Unknown CASE: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", OverlapWarning)
    expected = dict(np.load(EXPECTED_PATH))
    errors = []
    for name in arguments.names or CASES:
        results = compute_results(name, CASES[name].fit())
        if arguments.record:
            expected |= results
            np.savez_compressed(EXPECTED_PATH, **expected)
        errors.append(np.max([np.abs(results[key] - expected[key]).max() for key in results]))
        print(f"{name}: the largest difference is {errors[-1]:.1e}", flush=True)
    return int(not np.max(errors) <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
