"""The one-cluster null model: a Gaussian with the covariance and the subjects of the data."""

import numpy as np
import pandas as pd


class GaussianNull:
    """Draws data sets without clusters.

    Every draw has exactly the sample covariance of `points`, and the samples of a subject are as
    correlated as they are in `points`, so that replicates do not count as clusters.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_dimensions)
        Centered principal component scores, none of them constant.
    groups : ndarray of shape (n_samples,)
        Subject codes from 0 to n_subjects - 1.
    """

    def __init__(self, points: np.ndarray, groups: np.ndarray) -> None:
        self._groups = groups
        self._norms = np.linalg.norm(points, axis=0)
        whitened = points / points.std(axis=0)
        subject_means = pd.DataFrame(whitened).groupby(groups).mean().to_numpy()
        deviations = whitened - subject_means[groups]
        degrees_of_freedom = max(len(points) - len(subject_means), 1)
        variances, self._axes = np.linalg.eigh(deviations.T @ deviations / degrees_of_freedom)
        self._within_variances = variances.clip(0, 1)

    def draw_null_samples(self, rng: np.random.Generator) -> np.ndarray:
        """Return one data set with the shape of `points`."""
        between, within = rng.standard_normal((2, len(self._groups), len(self._norms)))
        draws = between[self._groups] * np.sqrt(1 - self._within_variances)
        draws = (draws + within * np.sqrt(self._within_variances)) @ self._axes.T
        left, _, right = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
        return (left @ right * self._norms).astype(np.float32)
