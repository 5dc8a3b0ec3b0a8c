"""Batching, precision, memory limits, threads, progress bars, formatting and atomic writes."""
