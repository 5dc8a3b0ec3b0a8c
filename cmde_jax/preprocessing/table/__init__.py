"""Parsing, validation and encoding of tabular covariates."""
