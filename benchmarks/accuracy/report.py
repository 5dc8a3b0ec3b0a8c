"""Regenerate the tables and the plot of docs/accuracy.md from the CSV file of raw scores."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.plot import plot_scores
from benchmarks.accuracy.results import RESULTS_PATH, find_mixed_versions, read_scores
from benchmarks.accuracy.tables import build_tables

PAGE_PATH = Path(__file__).resolve().parents[2] / "docs/accuracy.md"
TABLE_PATTERN = re.compile(r"<!-- table: (\w+) -->.*?<!-- end table -->", re.DOTALL)


def format_markdown(table: pd.DataFrame) -> str:
    """Return `table`, whose cells are strings, in Markdown."""
    if table.empty:
        return "No scores are recorded."
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def replace_tables(page: str, scores: pd.DataFrame) -> str:
    """Return `page` with the table of `scores` that each pair of marker comments names."""
    tables = build_tables(scores)

    def render_table(match: re.Match[str]) -> str:
        if (name := match[1]) not in tables:
            raise ValueError(f"expected a table name in {list(tables)}, received {name!r}")
        return f"<!-- table: {name} -->\n\n{format_markdown(tables[name])}\n\n<!-- end table -->"

    return TABLE_PATTERN.sub(render_table, page)


def main(argv: Sequence[str] | None = None) -> None:
    """Rewrite the tables of `--page`, and the PNG file that has the same stem."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS_PATH, help="the CSV file")
    parser.add_argument("--page", type=Path, default=PAGE_PATH, help="the Markdown file")
    arguments = parser.parse_args(argv)
    if (scores := read_scores(arguments.results)).empty:
        parser.error(f"--results {arguments.results} has no scores")
    page = replace_tables(arguments.page.read_text("utf-8"), scores)
    arguments.page.write_text(page, "utf-8")
    if methods := find_mixed_versions(scores):
        print(f"Warning: the scores of {methods} are from more than one version.")
    if (scores.method == "auto").any():
        plot_scores(scores, arguments.page.with_suffix(".png"))
    else:
        print("The plot is unchanged, because the method 'auto' has no scores.")


if __name__ == "__main__":
    main()
