"""Fixtures for the tests of the benchmarks."""

import pytest


@pytest.fixture
def run_main(tmp_path):
    """Return a function that calls a `main` with a command line, in which `{}` is `tmp_path`."""
    return lambda main, command: main([word.format(tmp_path) for word in command.split()])
