"""Consensus clusters of a latent space, with their markers and sample sheet associations."""
