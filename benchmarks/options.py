"""Command-line options that several benchmarks share."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path


def parse_count(text: str) -> int:
    """Return `text` as a positive integer."""
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a positive integer, received {text!r}")
    return int(text)


def parse_shard(text: str) -> tuple[int, int]:
    """Return the integers of `text`, which has the form `I/N` with `1 <= I <= N`."""
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
        raise ArgumentTypeError(f"expected I/N with 1 <= I <= N, received {text!r}")
    return int(number), int(count)


def add_cache_option(parser: ArgumentParser) -> None:
    """Add `--cache`, the directory of the result cache, to `parser`."""
    default = Path(__file__).parent / "cache"
    parser.add_argument("--cache", type=Path, default=default, help="the result cache's directory")


def add_peers_option(parser: ArgumentParser) -> None:
    """Add `--peers`, the Python interpreter of the peers' environment, to `parser`."""
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="the peers' Python")
