"""Readers and writers of delimited text, workbooks, Parquet and Stata files."""
