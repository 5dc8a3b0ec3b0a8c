"""Accuracy and coverage of the default estimator, compared with its peers."""
