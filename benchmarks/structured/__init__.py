"""Structured treatments: the two simulators of the SIN paper, and a dose response."""
