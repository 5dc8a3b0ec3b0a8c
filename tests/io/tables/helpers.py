"""Helpers that read and write tables in a temporary directory."""

import csv

from cmde_jax.io.tables.files import read_table, write_table


def read_table_from_text(directory, text, **options):
    (directory / "data.csv").write_bytes(text.encode())
    return read_table(directory / "data.csv", "utf-8-sig", **options)


def write_and_read_rows(directory, table):
    write_table(table, directory / "out.csv")
    with (directory / "out.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))
