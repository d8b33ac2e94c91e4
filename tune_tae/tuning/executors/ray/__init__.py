"""The Ray Tune executor."""
