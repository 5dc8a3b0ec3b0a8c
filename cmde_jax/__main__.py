"""Run the `cmde` command as `python -m cmde_jax`."""

import sys

from cmde_jax.cli import main

if __name__ == "__main__":
    sys.exit(main())
