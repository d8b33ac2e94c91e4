"""Evaluation of a latent space on held-out samples. It works on arrays and imports no torch."""
