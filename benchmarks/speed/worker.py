"""Run one module's `measure_speed` in a new process, and print each record as a line of JSON.

Usage: python -m benchmarks.speed.worker MODULE OPTIONS, where OPTIONS is a JSON object.
"""

import importlib
import json
import sys
from typing import Any


def collect_records(module: str, options: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the records that `benchmarks.speed.<module>.measure_speed(**options)` yields."""
    return list(importlib.import_module(f"benchmarks.speed.{module}").measure_speed(**options))


if __name__ == "__main__":
    for record in collect_records(sys.argv[1], json.loads(sys.argv[2])):
        print(json.dumps(record))
