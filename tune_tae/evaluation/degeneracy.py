"""Detection of a collapsed latent space."""

import numpy as np

from tune_tae.core.metrics import COLLAPSED

_MIN_EFFECTIVE_RANK = 1.5


def compute_effective_rank(latent: np.ndarray) -> float:
    """Compute the exponential of the entropy of the singular values (Roy and Vetterli 2007).

    `latent` has shape (n_samples, n_dimensions). The result is 0 if it is constant.
    """
    centered = latent - latent.mean(axis=0, dtype=np.float64)
    if np.abs(centered).max() <= 1e-6 * np.abs(latent).max():
        return 0.0
    singular_values = np.sqrt(np.linalg.eigvalsh(centered.T @ centered).clip(0))
    fractions = singular_values[singular_values > 0] / singular_values.sum()
    return float(np.exp(-fractions @ np.log(fractions)))


def detect_latent_collapse(effective_rank: float, latent_dim: int) -> str:
    """Return the collapse flag, or "". A one-dimensional space collapses only if constant."""
    return COLLAPSED if effective_rank < (_MIN_EFFECTIVE_RANK if latent_dim > 1 else 0.5) else ""
