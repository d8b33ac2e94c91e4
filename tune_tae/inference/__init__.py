"""Applying a trained model to new samples, without Ray or the training data."""
