"""Benchmarks. Run each from the repository root with `python -m benchmarks.<name>`.

The defaults of every command reproduce the figures in `docs/`. The size options (`--count`,
`--rows` and others) give a shorter run, which `tests/benchmarks/` uses.

A peer is a third-party estimator. The peers run in a separate environment (`peers.txt`), so the
modules that they import must not import `cmde_jax`.
"""
