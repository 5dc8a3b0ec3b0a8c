"""Sampling designs, propensities, overlap, orthogonal scores and estimands."""
