"""Variational inference over hyperparameters, and conditioning through an engine."""
