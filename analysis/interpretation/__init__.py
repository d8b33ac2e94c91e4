"""Interpretation of a latent direction between two groups, as genes and pathways."""
