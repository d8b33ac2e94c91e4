"""Topological losses: each compares a batch's input distances with its latent distances."""
