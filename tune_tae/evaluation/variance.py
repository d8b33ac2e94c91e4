"""The share of a latent space's variance that a categorical column explains."""

import numpy as np
import pandas as pd


def compute_variance_explained(Z: np.ndarray, categories: np.ndarray) -> float:
    """Compute the variance between categories, adjusted for what that many explain by chance.

    Parameters
    ----------
    Z : ndarray of shape (n_samples, n_dimensions)
    categories : ndarray of shape (n_samples,)
        Samples with a missing category are ignored.

    Returns
    -------
    float
        From 0 to 1. NaN if `Z` is constant or no category has two samples.
    """
    is_observed = pd.notna(categories)
    points = pd.DataFrame(Z, dtype=float)[is_observed]
    by_category = points.groupby(categories[is_observed])
    degrees_of_freedom, total_variance = len(points) - by_category.ngroups, points.var().sum()
    if degrees_of_freedom < 1 or not total_variance > 0:
        return float("nan")
    residuals = (points - by_category.transform("mean")).to_numpy()
    return max(0.0, 1 - np.square(residuals).sum() / degrees_of_freedom / total_variance)
