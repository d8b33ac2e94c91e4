"""Hyperparameter search: the trial queue, samplers, pruners and executors."""
