"""Hyperparameter search: the space, and the trials."""
