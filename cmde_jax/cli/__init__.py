"""The `cmde` command.

Each subcommand is a module of the same name with a function `run(arguments)`. It is imported after
parsing, so that `--help` imports neither JAX nor pandas. The code that depends on the kind of
treatment is in `arms` (for `CMDE`) and `structured` (for `SIN`).
"""

import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from cmde_jax.cli.compilation_cache import use_compilation_cache
from cmde_jax.cli.parser import parse_arguments
from cmde_jax.errors import InputError, InputWarning

OUT_OF_MEMORY_MARKERS = ("RESOURCE_EXHAUSTED", "Out of memory", "std::bad_alloc")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand.

    Args:
        argv: The arguments after the program name. The default is `sys.argv[1:]`.

    Returns:
        The exit status: 0 on success, 1 for a failed check, 2 for invalid input or insufficient
        memory, and 130 after an interrupt.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Escape the characters that it cannot encode.
            stream.reconfigure(errors="backslashreplace")
    # Arrow's default allocator maps 1 GiB, which counts against `ulimit -v`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    arguments = parse_arguments(argv)
    command = arguments.command
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", InputWarning)
            warnings.showwarning = lambda message, *_: print(f"Note: {message}", file=sys.stderr)
            with use_compilation_cache():
                return importlib.import_module(f"cmde_jax.cli.{command}").run(arguments) or 0
    except KeyboardInterrupt:
        print(f"cmde {command}: stopped.", file=sys.stderr)
        return 130
    except (InputError, OSError, ModuleNotFoundError) as error:
        description = str(error)
    except Exception as error:
        has_marker = any(marker in str(error) for marker in OUT_OF_MEMORY_MARKERS)
        if not (has_marker or isinstance(error, MemoryError)):
            raise  # The user cannot remedy it, so it is a defect and needs a traceback.
        description = (
            "out of memory. Use fewer rows or columns, fit with --engine ensemble, or raise the "
            "memory limit of this process."
        )
    print(f"cmde {command}: {description}", file=sys.stderr)
    return 2
